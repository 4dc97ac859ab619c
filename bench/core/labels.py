"""Text fragments that messages, results and pages share."""


def pluralize(count: int, noun: str) -> str:
    """Return text such as "1 fit" or "1,200 fits"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def add_provenance(name: str, provenance: str) -> str:
    """Return a task's `name`, followed by its `provenance` ("simulated", "custom" or both) unless that is empty."""
    return f"{name} ({provenance} data)" if provenance else name


def get_f1_variant(problem_type: str) -> str:
    """Return "direct" if F1 is computed from predicted classes, or "rounded" if from rounded regression values."""
    return "direct" if problem_type == "classification" else "rounded"
