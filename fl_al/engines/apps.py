"""The two apps, by name. `fl_al` never imports them."""

SERVER_APP = "fl_al_strategies.app:app"
CLIENT_APP = "fl_al_clients.app:app"
NEEDED = "fl_al_clients.app", "fl_al_clients.work", "fl_al.models.gradients", "dp_accounting"
"""What a site would otherwise import in the middle of its first answers."""
