"""Turn OpenTelemetry's GenAI spans into usage, drift and the steps of a trace.

Start with `watch.py`. Only `span_processor.py` imports OpenTelemetry.
"""
