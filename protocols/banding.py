"""A banding policy as protocols hold it: JSON."""

from typing import Any

from metrics_core.banding import Band, BandingPolicy

# By share rather than by score, since nothing is known of the scores' scale.
DEFAULT_BANDS = [
    {"band": "high", "top_fraction": 0.1},
    {"band": "medium", "top_fraction": 0.3},
    {"band": "low", "top_fraction": 1.0},
]


def normalized(policy: dict[str, Any] | None) -> dict[str, Any]:
    return {"bands": DEFAULT_BANDS, **(policy or {})}


def banding_policy(policy: dict[str, Any]) -> BandingPolicy:
    """Raises ValueError for a policy that contradicts itself."""
    return BandingPolicy(
        bands=tuple(
            Band(band["band"], band.get("min_score"), band.get("top_fraction"))
            for band in policy["bands"]
        ),
        list_size=policy.get("list_size"),
        alert_budget=policy.get("alert_budget"),
    )
