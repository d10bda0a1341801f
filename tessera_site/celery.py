from celery import Celery

# Django is set up already, and Celery's fix-up would load every view into each worker.
app = Celery("tessera", fixups=())
app.config_from_object("django.conf:settings", namespace="CELERY")
