import tempfile

from hypothesis import HealthCheck, configuration, settings

# The same examples on every run, no deadline for a busy machine to miss, and no files in the tree.
settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("quick"), derandomize=False, max_examples=1500)
configuration.set_hypothesis_home_dir(f"{tempfile.gettempdir()}/loopbreak-hypothesis")
if settings.get_current_profile_name() != "long":
    settings.load_profile("quick")
