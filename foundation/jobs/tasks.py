from celery import shared_task

from foundation.jobs import runner


@shared_task(name="tessera.run_job")  # type: ignore[untyped-decorator]
def run_job(job_id: int) -> None:
    runner.run(job_id)
