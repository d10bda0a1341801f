"""The API's collections, and the pages that each role may open."""

# By the least role that may use them. `~` is an environment.
PAGES = {
    "viewer": """
        ~ ~/bakeoffs ~/evaluations ~/backtests ~/protocols ~/models ~/comparators ~/sources ~/labels
        ~/datasets ~/deletions bakeoffs/{id} reports/{id} reports/{id}/beside reports/{id}/export
        verifications/{id} backtests/{id} backtests/{id}/export protocols/{id} models/{id}
        deliveries/{id} deliveries/{id}/file comparators/{id} sources/{id} labels/{id} datasets/{id}
        datasets/{id}/targets deletions/{id} ~/case-runs ~/comparisons case-runs/{id}
        comparisons/{id} comparisons/{id}/changes comparisons/{id}/export ~/purges purges/{id}
        ~/champions ~/monitors monitors/{id}
    """,
    "analyst": """
        ~/bakeoffs/new ~/bakeoffs/columns ~/evaluations/new ~/backtests/new ~/protocols/new
        ~/models/new ~/comparators/new ~/sources/new ~/labels/new ~/datasets/new bakeoffs/{id}/terms
        reports/{id}/in-full
        reports/{id}/relaunch reports/{id}/verify backtests/{id}/relaunch protocols/{id}/evaluate
        protocols/{id}/backtest models/{id}/check models/{id}/deliver sources/{id}/add
        sources/{id}/label uploads/{id}/model uploads/{id}/comparator uploads/{id}/source
        uploads/{id}/withdraw ~/case-runs/new ~/comparisons/new
        records/{id}/archive records/{id}/unarchive deliveries/{id}/accept
        deliveries/{id}/withdraw reports/{id}/monitor monitors/{id}/add batches/{id}/withdraw
    """,
    "admin": """
        models/{id}/promote ~/deletions/new ~/members ~/members/new ~/members/change ~/keys
        ~/keys/new ~/keys/revoke ~/audit ~/purges/new purges/{id}/confirm deletions/{id}/confirm
        ~/webhooks ~/webhooks/new webhooks/{id}/test webhooks/{id}/remove ~/notifications
        notifications/{id} promotions/{id}/rollback promotions/{id}/retire
    """,
}
COLLECTIONS = """
    uploads sources labels comparators protocols datasets models evaluations backtests bakeoffs
    deliveries case-runs comparisons monitors
"""
