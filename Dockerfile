FROM python:3.11-slim-trixie AS build
RUN python -m venv /opt/tessera
# Apart from the code, so that a change to it does not install every library again.
COPY requirements.txt /source/
RUN /opt/tessera/bin/pip install --no-cache-dir -r /source/requirements.txt
COPY . /source
RUN /opt/tessera/bin/pip install --no-cache-dir --no-deps /source

FROM python:3.11-slim-trixie
# OpenMP is for LightGBM. The client programs are for backups, and match compose.yaml's PostgreSQL.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends libgomp1 postgresql-client-17 \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --no-create-home --home-dir /var/lib/tessera tessera \
 && install -d -o tessera -g tessera -m 0700 /var/lib/tessera /backups
COPY --from=build /opt/tessera /opt/tessera
# Large uploads are spooled to TMPDIR, so it is on the volume and not in memory.
ENV PATH=/opt/tessera/bin:$PATH TESSERA_DATA_DIR=/var/lib/tessera TMPDIR=/var/lib/tessera
USER 10001
VOLUME /var/lib/tessera
EXPOSE 8000
ENTRYPOINT ["tessera"]
CMD ["serve", "--host", "0.0.0.0"]
