from django.urls import path

from tessera_site.operations import views

routes = [
    path("healthz", views.health),
    path("livez", views.liveness),
    path("readyz", views.readiness),
    path("metrics", views.metrics),
]
