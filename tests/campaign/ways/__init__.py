from tests.campaign.ways.compose import Compose
from tests.campaign.ways.local import Apart, OneProcess
from tests.campaign.ways.machines import Machines

WAYS = {"one-process": OneProcess, "apart": Apart, "compose": Compose, "machines": Machines}
