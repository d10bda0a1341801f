from celery import Celery

app = Celery("tessera", include=["foundation.jobs.tasks"])
app.config_from_object("django.conf:settings", namespace="CELERY")
