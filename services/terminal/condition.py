"""An agent's state and delivery condition, from its hooks first and its screen second."""

from dataclasses import dataclass

from services.terminal.runtimes.base import Reading, Signal
from shared.contracts.agents import Condition, Reason, State, Status
from shared.contracts.settings import Settings

KEY_QUIET_SECONDS = 2
STEADY_SECONDS = 0.005
# A hook runs before the screen is redrawn, so for this long it outranks a screen that disagrees.
HOOK_LEAD_SECONDS = 1
# On a loaded machine the redraw can take much longer, and nothing announces it.
REDRAW_SECONDS = 30
END_QUIET_SECONDS = 0.5
# Time for the router's word to carry on to get ahead of the queue.
CARRY_ON_SECONDS = 2


@dataclass(frozen=True)
class Observation:
    """Every time here is a number of seconds before now."""

    reading: Reading
    signal: Signal | None = None
    signal_age: float = 0
    seen_busy: bool = False
    """The screen has looked busy since the signal."""
    quiet_for: float = 0
    empty_for: float = 0
    """How long the screen has shown an empty prompt, since the signal."""
    launch_age: float = 0
    warm_up: float | None = None
    """None once the launch has been at its prompt."""
    copy_mode: bool = False
    viewed: bool = False
    key_age: float | None = None
    priority: bool = False
    replayed: bool = False
    """What the screen says of the last turn is from before a resume."""
    reset_age: float | None = None
    """Since the limit in the last turn's error ended. Negative until then."""


@dataclass(frozen=True)
class Assessment:
    status: Status
    provisional: bool
    """It can change with no hook and no event, within seconds."""


@dataclass(frozen=True)
class _State:
    state: State
    why: str
    reason: Reason | None = None
    detail: str | None = None
    provisional: bool = False


def assess(seen: Observation, settings: Settings) -> Assessment:
    state = _state(seen, settings)
    condition, why = _condition(state, seen, settings)
    hook = f"Hook: {seen.signal.event}, {seen.signal_age:.1f} s ago." if seen.signal else "Hook: none yet."
    status = Status(
        state=state.state,
        reason=state.reason,
        detail=state.detail,
        condition=condition,
        evidence=[hook, f"Screen: {seen.reading.kind}.", state.why, *filter(None, [why])],
    )
    return Assessment(status, state.provisional or condition == "settling")


def _state(seen: Observation, settings: Settings) -> _State:
    reading, signal = seen.reading, seen.signal
    hook = signal.state if signal else None
    fresh = seen.signal_age < HOOK_LEAD_SECONDS

    if signal and hook == "waiting_for_human" and (fresh or not reading.box):
        return _State(hook, "A hook reported a dialog.", signal.reason, signal.detail, bool(reading.box))
    if reading.kind == "dialog":
        return _State("waiting_for_human", "The screen shows a dialog.", reading.reason, reading.detail)
    warming = seen.warm_up is not None and hook != "busy" and seen.launch_age < settings.timing_start_timeout_seconds
    if warming and not (reading.kind == "prompt" and max(seen.empty_for, seen.quiet_for) >= (seen.warm_up or 0)):
        return _State("starting", "It has not settled at its first prompt.", provisional=True)
    if reading.kind == "busy":
        if hook in ("idle", "blocked") and fresh:
            return _State("idle", "A hook reported the end of the turn.", provisional=True)
        lagging = hook not in (None, "busy") and seen.signal_age < REDRAW_SECONDS
        return _State("busy", "The screen shows a running turn.", provisional=lagging)
    if hook in ("busy", "waiting_for_human"):
        if not _turn_is_over(seen, settings):
            return _State("busy", "A hook reported a turn, and none its end.", provisional=reading.kind == "prompt")
        if not reading.box:
            return _State("unknown", "No hook ended the turn, and the screen is still and not recognised.")

    reason, detail = last_error(seen)
    if reason and _still_blocks(reason, seen, settings):
        return _State("blocked", "The last turn ended with this error.", reason, detail)
    if reading.box or reading.kind == "browsing":
        return _State("idle", "It is at its prompt.")
    if hook == "idle" and seen.quiet_for < HOOK_LEAD_SECONDS:
        return _State("idle", "A hook reported the end of the turn.", provisional=True)
    return _State("unknown", "The screen is not one that Backline knows.")


def last_error(seen: Observation) -> tuple[Reason | None, str | None]:
    signal = seen.signal
    # After Stop, an "error" is only the reply's words.
    source = signal if signal and (signal.state == "blocked" or signal.event == "Stop") else seen.reading
    if source.reason not in ("quota", "provider") or seen.replayed:
        return None, None
    return source.reason, source.detail


def _still_blocks(reason: Reason, seen: Observation, settings: Settings) -> bool:
    if seen.reset_age is not None:
        return seen.reset_age < 0
    blocked_for = seen.signal_age if seen.signal else seen.quiet_for
    return reason == "quota" or blocked_for < settings.timing_provider_retry_seconds


def _turn_is_over(seen: Observation, settings: Settings) -> bool:
    """Esc in Claude Code and a failed request in Codex end a turn with no hook."""
    still_for = min(seen.quiet_for, seen.signal_age)
    saw_it_end = seen.reading.box and (seen.seen_busy or seen.reading.turn_ended)
    return still_for >= (END_QUIET_SECONDS if saw_it_end else settings.timing_stale_threshold_seconds)


def _condition(state: _State, seen: Observation, settings: Settings) -> tuple[Condition, str | None]:
    box = seen.reading.box
    if state.state == "waiting_for_human":
        return "waiting_for_human", None
    if state.state in ("starting", "busy", "blocked"):
        return "agent_working", None
    if seen.copy_mode and seen.viewed:
        return "human_reading", "Someone is in tmux's copy mode."
    if seen.copy_mode:
        return "unattended_copy_mode", "The pane was left in copy mode: attach to it and press q."
    if seen.reading.kind == "browsing" or (seen.reading.scrolled and seen.viewed):
        return "human_reading", "Someone is looking through the runtime's own history."
    if state.state == "unknown":
        return "unknown", "Nothing is pasted until an empty input box is seen."
    if box and not box.empty:
        return "human_typing", "There is text in the input box."
    if seen.key_age is not None and seen.key_age < KEY_QUIET_SECONDS:
        return "human_typing", f"Someone pressed a key there in the last {KEY_QUIET_SECONDS} s."
    if seen.reading.kind != "prompt" or seen.empty_for < STEADY_SECONDS:
        return "settling", "Waiting for a steady, empty input box."
    if seen.signal and seen.signal_age < seen.signal.settle:
        return "settling", "The runtime is not yet taking input."
    if not seen.priority and settings.agents_carry_on and 0 <= (seen.reset_age or -1) < CARRY_ON_SECONDS:
        return "settling", "Its limit has just reset."
    idle_for = seen.signal_age if seen.signal and seen.signal.state == "idle" else seen.empty_for
    if not seen.priority and idle_for < settings.timing_grace_period_seconds:
        return "settling", "Waiting out timing.grace_period_seconds."
    return "ready", None
