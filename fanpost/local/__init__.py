"""The private stack that `fanpost up` runs on one machine."""
