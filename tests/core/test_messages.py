from hypothesis import given, settings
from hypothesis import strategies as st

from driftline import Message, Request, ToolCall


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.text(), st.text(), st.text())
def test_request_id_ignores_call_ids_and_sampling(prompt, system, call_id):
    def create_request(prompt, system, call_id="", **parameters):
        history = (Message("assistant", tool_calls=(ToolCall("f", {}, call_id),)), Message("tool", "1", (), call_id))
        return Request(prompt, system, history, parameters=parameters)

    base_request = create_request(prompt, system)
    assert base_request.compute_id() == create_request(prompt, system, call_id, temperature=1).compute_id()
    assert (base_request.compute_id() == create_request(system, prompt).compute_id()) == (prompt == system)
    assert base_request.compute_id() != create_request(prompt, system + "!").compute_id()
    assert base_request.compute_conversation_id() == create_request(prompt, system + "!").compute_conversation_id()
