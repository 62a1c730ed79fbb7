"""x"""

from services.router.context import Router
from shared.topic import Topic

topic = Topic[Router]()
