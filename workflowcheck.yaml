# Functions that workflowcheck takes for non-deterministic, because of the
# caches and map loops inside them, but whose results depend only on their arguments.
decls:
  encoding/json.Marshal: false
  encoding/json.Unmarshal: false
