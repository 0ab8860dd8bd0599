"""``fit``, ``evaluate`` and ``predict``, for any task."""
