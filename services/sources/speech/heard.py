from dataclasses import dataclass, field


@dataclass(frozen=True)
class Heard:
    text: str
    heard_by: str
    """The model."""
    unsure: list[str] = field(default_factory=list)
    """Words that the model doubts."""
