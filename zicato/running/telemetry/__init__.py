"""Turn OpenTelemetry's GenAI spans into usage and drift.

Start with `watch.py`. Only `span_processor.py` imports OpenTelemetry.
"""
