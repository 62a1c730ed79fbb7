from services.gateway.context import Gateway
from shared.config import BACKED_UP
from shared.contracts import hub
from shared.contracts.base import Call
from shared.errors import Invalid
from shared.topic import Topic

topic = Topic[Gateway]()


@topic.handles(hub.READ_BACKUP)
async def read_backup(gateway: Gateway, request: hub.ReadBackup, call: Call) -> hub.CopyChunk:
    if request.service not in BACKED_UP:
        raise Invalid(f"Only {', '.join(BACKED_UP)} are backed up.")
    holder = request.id and request.id.partition("-")[0]
    piece = hub.ReadCopy(id=request.id, offset=request.offset)
    return await gateway.bus.call(hub.read_copy(request.service), piece, holder)
