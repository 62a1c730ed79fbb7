"""What holds a message back, in words. The command reads it too, so it needs no pydantic."""

WAITS = {
    "offline": "it is not running",
    "waiting_for_human": "it is asking a person something",
    "agent_working": "it is working",
    "human_reading": "someone is reading its scrollback",
    "unattended_copy_mode": "its pane was left in copy mode; attach and press q",
    "human_typing": "someone is typing to it",
    "settling": "it is about to be ready",
    "ready": "it is being delivered",
    "unknown": "its screen is not recognised, or its host is away",
    "restored": "it came from a backup; resend or cancel it",
    "unconfirmed_delivery": "a delivery to it is uncertain; see `backline status`",
    "hop_limit": "it waits for the owner to release it",
    "over_budget": "its budget for turns that no person started is spent",
    "paused": "its queue is paused",
    "restarting": "it is being restarted",
}
