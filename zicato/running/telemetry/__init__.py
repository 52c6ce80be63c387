"""OpenTelemetry's GenAI spans, as usage and drift. Only `listener` imports OpenTelemetry."""
