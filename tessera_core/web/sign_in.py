"""Passwords, and one-time links for someone who has the server's shell but no password."""

from typing import Any

from django.contrib import messages
from django.contrib.auth import login, update_session_auth_hash
from django.contrib.auth.models import User
from django.contrib.auth.password_validation import password_validators_help_texts
from django.contrib.auth.tokens import PasswordResetTokenGenerator
from django.contrib.auth.views import PasswordChangeView
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_GET

from tessera_core.projects.services import set_password


class SignInTokens(PasswordResetTokenGenerator):
    """A token covers the time of the user's last sign-in, so using it spends it."""

    key_salt = "tessera.sign_in"


def sign_in_path(user: User, *, then: str) -> str:
    arguments = {"user_id": user.pk, "token": SignInTokens().make_token(user)}
    return reverse("sign-in-link", kwargs=arguments, query={"next": then})


class ChangePassword(PasswordChangeView):
    template_name = "password.html"

    def get_form(self, form_class: Any = None) -> Any:
        form = super().get_form(form_class)
        form.fields["new_password1"].help_text = " ".join(password_validators_help_texts())
        return form

    def form_valid(self, form: Any) -> HttpResponse:
        user = form.user
        set_password(user, password=form.cleaned_data["new_password1"], by=f"user:{user.username}")
        update_session_auth_hash(self.request, user)
        text = "Your password is changed, and you are signed out everywhere else."
        messages.success(self.request, text)
        return redirect("home")


@require_GET
def sign_in_by_link(request: HttpRequest, user_id: int, token: str) -> HttpResponse:
    user = User.objects.filter(pk=user_id, is_active=True).first()
    if SignInTokens().check_token(user, token):
        login(request, user, backend="django.contrib.auth.backends.ModelBackend")
    elif request.user != user:
        text = "A sign-in link works once, within an hour. Run `tessera demo` for another."
        context = {"title": "This link is spent", "text": text}
        return render(request, "message.html", context, status=403)
    then = request.GET.get("next", "")
    return redirect(
        then if then.startswith("/") and url_has_allowed_host_and_scheme(then, None) else "home"
    )
