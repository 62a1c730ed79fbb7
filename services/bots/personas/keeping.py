"""Each bot's persona and look."""

from sqlmodel import col, select

from services.bots.context import Bots
from services.bots.personas.tables import Origin, Persona
from shared.contracts.base import Call
from shared.contracts.bots import READ_PERSONAS, AgentMade, Look, PersonaChosen, Personas, PersonaView, Whose
from shared.database import Transaction
from shared.team import Member
from shared.topic import Topic

topic = Topic[Bots]()

GENERAL = (
    "A general-purpose assistant for the owner, across all their projects.\n"
    "Answer small things yourself, briefly. Hand work in a project to a thread, and tell the owner what came of it. "
    "Remember what they prefer, and ask when a choice is theirs."
)
FURS = ("ginger", "black", "white", "grey", "cream", "brown", "blue", "lilac")
PATTERNS = ("solid", "tabby", "tuxedo", "calico", "pointed")
EYES = ("green", "amber", "blue", "copper", "hazel", "odd", "gold")


def look_of(seed: int) -> Look:
    """The three counts share no factor, so 280 seeds in a row give 280 looks."""
    fur, pattern, eyes = (choices[seed % len(choices)] for choices in (FURS, PATTERNS, EYES))
    return Look(seed=seed, fur=fur, pattern=pattern, eyes=eyes)


@topic.consumes(PersonaChosen)
def chosen(bots: Bots, tx: Transaction, event: PersonaChosen) -> None:
    known = tx.find(Persona, event.agent_id) or Persona(agent_id=event.agent_id, text="", look=0)
    text = known.text if event.persona is None else event.persona
    tx.put(Persona, event.agent_id, text=text, look=known.look if event.look is None else event.look)


@topic.consumes(AgentMade)
def made(bots: Bots, tx: Transaction, event: AgentMade) -> None:
    tx.put(Origin, event.agent_id, maker_id=event.maker_id, checkout=event.checkout)


def follow_member(bots: Bots, tx: Transaction, before: Member | None, after: Member | None) -> None:
    if before and not after:
        tx.delete(Persona, before.id)
        origin = tx.find(Origin, before.id)
        for made_by_it in tx.all(select(Origin).where(Origin.maker_id == before.id)):
            tx.update(Origin, made_by_it.agent_id, maker_id=origin.maker_id if origin else None)
        tx.delete(Origin, before.id)


@topic.handles(READ_PERSONAS)
async def read_personas(bots: Bots, request: Whose, call: Call) -> Personas:
    rows = await bots.database.run(
        lambda tx: tx.all(select(Persona).where(col(Persona.agent_id).in_(request.agent_ids)))
    )
    return Personas(
        by_agent={row.agent_id: PersonaView(persona=row.text or GENERAL, look=look_of(row.look)) for row in rows}
    )
