{= schema_line =}
# driftline's settings. Every key is optional: uncomment what you need.

# What `eval` calls: openai:MODEL, anthropic:MODEL, a URL, exec:COMMAND or python:MODULE:FUNCTION.
{% if target %}
target:
  id: {= target | quoted =}
  # safe_to_repeat: true  # It has no side effects, so calls may be retried and suspects asked again.
{% else %}
# target:
#   id: http://localhost:8000/chat
#   safe_to_repeat: true  # It has no side effects, so calls may be retried and suspects asked again.
{% endif %}

gate:
  profile: default  # Regressions and shifts block. strict: each suspect too. review: regressions alone.

# Pacing. The rate limit is in requests a minute.
# run: {workers: 8, rate_limit: 300, timeout: 60}

# A second reader for suspect and changed replies.
# judge: {id: "openai:MODEL"}

# Where a log row keeps its parts, if the format is not recognised.
# fields: {prompt: request.text, response: result.text}

# Secrets and personal details are redacted by default. Add patterns of your own, or keep values.
# redact:
#   patterns: ['CUST-\d{6}']
#   keep: ["*@example.com"]

# Who looks after which cases.
# owners:
#   - {match: "refund|invoice", owner: "@billing"}
