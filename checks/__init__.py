"""The knowledge: one folder a topic or backend. Installed as `opdoctor_checks`."""
