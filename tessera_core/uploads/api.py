"""The signed address that takes an upload's bytes."""

from typing import IO, cast

from django.core.signing import Signer
from django.urls import reverse
from django.utils.crypto import constant_time_compare
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from tessera_core.errors import InvalidArgument, PermissionDenied
from tessera_core.uploads.models import Upload
from tessera_core.uploads.services import receive_bytes
from tessera_core.web.fields import Text
from tessera_core.web.openapi import REFUSED
from tessera_core.web.serializers import Shape


class LengthRequired(InvalidArgument):
    http_status = 411


def upload_url(request: Request, upload: Upload) -> str:
    path = reverse("upload-content", kwargs={"id": upload.id})
    return request.build_absolute_uri(f"{path}?signature={_signature(upload.id)}")


def _signature(upload_id: str) -> str:
    return Signer(salt="tessera.upload").signature(upload_id)


class UploadReceipt(Shape):
    upload_id = Text(source="id")
    size_bytes = serializers.IntegerField()
    fingerprint = Text()


class UploadContent(APIView):
    authentication_classes = ()

    @extend_schema(
        operation_id="uploads_send",
        tags=["uploads"],
        parameters=[
            OpenApiParameter("signature", required=True),
            OpenApiParameter(
                "part", description="Of a workbook or a zip file: the sheet or member."
            ),
        ],
        request={"application/octet-stream": OpenApiTypes.BINARY},
        responses={200: UploadReceipt, **REFUSED},
    )
    def put(self, request: Request, id: str) -> Response:
        """Send the file's bytes. This is the `upload_url`, which needs no API key."""
        signed = constant_time_compare(request.query_params.get("signature", ""), _signature(id))
        upload = Upload.objects.filter(id=id).first() if signed else None
        if upload is None:
            raise PermissionDenied("invalid_signature", "Use the `upload_url` exactly as given.")
        if request.content_type.startswith("multipart/"):
            raise InvalidArgument(
                "form_upload", "Send the file itself as the body, not a form: `curl -T FILE URL`."
            )
        length = str(request.META.get("CONTENT_LENGTH", ""))
        if not length.isdecimal():
            raise LengthRequired("length_required", "Send the file with a Content-Length header.")
        # waitress has spooled the body, and Django's wrapper would hide that it can seek.
        body, part = request.META["wsgi.input"], request.query_params.get("part")
        stream = cast(IO[bytes], body if body.seekable() else request.stream)
        upload = receive_bytes(upload, stream=stream, size=int(length), part=part)
        return Response(UploadReceipt(upload).data)
