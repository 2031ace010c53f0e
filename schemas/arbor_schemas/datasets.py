"""A user's prompts and questions, once read. They are stored as artifacts, so all hosts share one copy."""

from arbor_schemas.model import Model


class Message(Model):
    role: str
    content: str


class Conversation(Model):
    """A plain prompt is one message from the user."""

    messages: tuple[Message, ...]

    @classmethod
    def from_prompt(cls, prompt: str) -> "Conversation":
        return cls(messages=(Message(role="user", content=prompt),))

    @property
    def text(self) -> str:
        return "\n\n".join(message.content for message in self.messages)


class Prompts(Model):
    rows: tuple[Conversation, ...]


class Question(Model):
    question: str
    answer: str  # the final answer alone, such as `72`


class Questions(Model):
    rows: tuple[Question, ...]
