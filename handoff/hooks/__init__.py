"""What the bridges inside the agents call, to report an event or ask a question.

It is loaded on every tool call, so it imports little, and loads the rest only for the events that need it.
"""
