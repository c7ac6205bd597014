"""Where bytes come from and go to: local disk, URLs, compressed streams, atomic output."""
