"""The checks of `fanpost status` and `fanpost doctor`. None of them changes anything."""
