//! The HTTP client and request signing that sinks and exporters share.
