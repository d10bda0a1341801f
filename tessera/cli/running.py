"""Commands that run the product."""

import click

from metrics_core.compiling import compile_ahead
from tessera.cli.local import BadInput, exit_codes, local, start_locally
from tessera.data_folder import OPERATOR, operator

host_option = click.option("--host", default="127.0.0.1", show_default=True)
port_option = click.option(
    "--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 picks one."
)


@click.command()
@host_option
@port_option
@local
def serve(host: str, port: int) -> None:
    """Serve the pages and the API. Without CELERY_BROKER_URL, run the jobs too."""
    from tessera_site import server

    server.serve(host=host, port=port, announce=lambda url: click.echo(f"Serving on {url}"))


@click.command()
@local
def worker() -> None:
    """Run jobs from the broker at CELERY_BROKER_URL."""
    from django.conf import settings

    from tessera_site.operations.startup_checks import check_worker
    from tessera_site.shutdown import Stop
    from tessera_site.worker import run_worker

    if settings.TESSERA_EMBEDDED:
        raise BadInput("Set CELERY_BROKER_URL. Without a broker, `tessera serve` runs the jobs.")
    check_worker()
    run_worker(Stop())


@click.command()
@click.option("--no-serve", is_flag=True, help="Print the verdict and stop.")
@host_option
@port_option
@exit_codes
def demo(no_serve: bool, host: str, port: int) -> None:
    """Grade a model on real purchase data, print the verdict and serve the report."""
    compile_ahead()
    start_locally()
    from evaluations.report.schema import decode_report
    from tessera.cli.printing import print_verdict, progress_bar, say
    from tessera_core.pages.routes import record_url
    from tessera_core.projects.services import ensure_project
    from tessera_core.web.sign_in import sign_in_path
    from tessera_site import server
    from tessera_site.demo import CREDIT, demo_user, run_demo
    from tessera_site.demo.replay import STORY

    click.echo(CREDIT)
    project = ensure_project("default", by=OPERATOR)
    with progress_bar("Grading") as show:
        evaluation, monitor = run_demo(operator(project), show or (lambda *_: None))
    print_verdict(decode_report(evaluation.basis, evaluation.report_json))
    click.echo(f"\n{STORY}\nThe monitor is {monitor.state}.")
    say(monitor.headline)
    if no_serve:
        return
    user = demo_user(project, by=OPERATOR)
    link = sign_in_path(user, then=record_url(evaluation.id))

    def announce(url: str) -> None:
        click.echo(f"\nOpen the report (this link signs you in once; Ctrl-C stops):\n{url}{link}")

    server.serve(host=host, port=port, announce=announce)
