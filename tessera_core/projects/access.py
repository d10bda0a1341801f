"""Who is acting, and which records they can reach."""

from dataclasses import dataclass
from typing import TypeVar

from django.contrib.auth.models import User
from django.db.models import F, QuerySet

from tessera_core.errors import NotFound, PermissionDenied
from tessera_core.projects.models import AuditEntry, Environment, Role, ScopedRecord

Scoped = TypeVar("Scoped", bound=ScopedRecord)


@dataclass(frozen=True)
class Actor:
    name: str
    environment: Environment
    role: Role

    @classmethod
    def automatic(cls, environment: Environment) -> "Actor":
        """For what follows by itself from someone's request."""
        return cls("automatic", environment, Role.ANALYST)

    def has(self, role: Role) -> bool:
        return Role.values.index(self.role) >= Role.values.index(role)

    def require(self, role: Role) -> None:
        if not self.has(role):
            raise PermissionDenied(
                "role_required",
                f"This needs the {role} role, and the caller's is {self.role}.",
                required_role=role.value,
            )

    def visible(self, records: QuerySet[Scoped]) -> QuerySet[Scoped]:
        return records.filter(environment=self.environment)

    def get(self, records: QuerySet[Scoped], record_id: str) -> Scoped:
        """The record with this id. One from another environment is as good as absent."""
        try:
            return self.visible(records).get(id=record_id)
        except records.model.DoesNotExist:
            noun = str(records.model._meta.verbose_name)
            raise NotFound(
                f"{noun}_not_found", f"This environment has no {noun} {record_id}.", id=record_id
            ) from None

    def audit(self, action: str, subject: str) -> None:
        AuditEntry.objects.create(
            project_id=self.environment.project_id,
            environment=self.environment,
            actor=self.name,
            action=action,
            subject=subject,
        )


def actors_of(user: User) -> list[Actor]:
    """The user in each environment that they can enter, by the project's name."""
    environments = Environment.objects.select_related("project").order_by("project__name", "name")
    name = f"user:{user.username}"
    if user.is_superuser:
        return [Actor(name, environment, Role.ADMIN) for environment in environments]
    joined = environments.filter(project__memberships__user=user).annotate(
        role=F("project__memberships__role")
    )
    return [Actor(name, environment, Role(environment.role)) for environment in joined]
