# Every setting, at its default. No file is needed; keep only the lines that you change.
# Flags win over LOOPBREAK_* variables (LOOPBREAK_PORT, LOOPBREAK_POLICY__MODE), and those win over this file.

upstream: http://127.0.0.1:8080  # the model server; it may end in /v1
host: 127.0.0.1
port: 8484
allowed_hosts: []                 # more names that clients may use for a proxy that listens on loopback
workers: 1                 # processes; with more than one, set `memory`
heartbeat_seconds: 10      # between no-op events while a call is held
drain_seconds: 20          # how long open streams may go on after SIGTERM

state_dir: ~/.local/state/loopbreak   # keeps incidents and orders across restarts; off keeps nothing
incident_log: null         # a JSONL file with a line for each loop, such as incidents.jsonl
capture_dir: null          # a folder for each incident's history, ready for `loopbreak replay`
webhook: null              # a URL that is sent each incident
notify: []                 # Apprise URLs that are told of each incident, such as ["ntfy://my-topic"]
admin_token: null          # for the dashboard and its API; without one, a token is made at start
memory: local              # or redis://127.0.0.1:6379, to share state between workers and machines

limits:
  request_mb: 100          # a larger body on a guarded route gets 413
  event_mb: 16             # past this, the rest of the stream passes unjudged
  held_mb: 64              # likewise, for what one reply has held back, or a reply that is not streamed
  conversations: 5000      # past this, the oldest is forgotten
  memory_mb: 48            # likewise
  memory_hours: 24         # since a conversation's last request
  capture_mb: 200          # all of capture_dir; the oldest captures go first
  state_mb: 200                   # the state folder
  state_days: 30

policy:                    # for every model
  mode: refuse             # off | observe (only log) | refuse | recover (ask the model again)
  on_stop: text            # text | error (an API error with the code loop_capped)
  exempt_tools: []         # globs, such as ["mcp_*", "wait"]; only the caps apply to these

  detector: progress       # progress | plain (same call, same result) | off
  sensitivity: normal      # strict | normal | lenient
  max_repeats: 5           # runs of one call with one result
  repeat_window: 30        # steps within which the plain detector counts them
  max_waits: 60            # the same, for waiting on a silent job
  frequency: {}            # by tool: {web_search: {max_calls: 10, window: 20}}
  ignore_arguments: {}     # by tool: {bash: [description, timeout]}; else `description` beside `command` or `cmd`

  max_calls: 5000          # since a person's last turn; each cap can be `off`
  max_steps: off           # the model's replies, since a person's last turn
  max_lifetime_calls: off  # in the whole conversation
  max_generated_tokens: off       # since a person last spoke
  max_minutes: off                # likewise

  runaway: true            # cut a reply that repeats itself
  max_copies: 8            # of one call in one reply

  heal: true               # after a stall, send the repeats upstream as one
  chat_commands: true      # a person can say `loopbreak allow`, `loopbreak off` and `loopbreak on`
  recover:
    tries: 2               # further asks for one reply
    per_conversation: 5

  judge: off               # a second model that reads the steps; to use one:
  # judge:
  #   url: http://127.0.0.1:8081/v1
  #   model: default
  #   api_key: null
  #   action: flag         # flag | stop
  #   every: 20            # steps
  #   timeout: 60          # seconds
  #   budget: 20           # asks for one conversation

  # For a harness that loopbreak does not know. These add to the built-in lists.
  hidden_turns: []         # how the user messages that it writes by itself begin
  side_requests: []        # how its requests for a title, a summary and the like begin
  summaries: []            # words that mark the summary left by its compaction
  volatile: []             # regular expressions for the parts of a result that always change

# By the request's model: the first glob that matches, in any letter case, is laid over `policy`.
models: {}
#  "*qwen*": {mode: recover}

# A client picks one by its base URL: http://127.0.0.1:8484/_profile/night/v1
profiles: {}
#  night:
#    upstream: http://127.0.0.1:8081
#    policy: {mode: recover, max_calls: 500}
#    models: {}
