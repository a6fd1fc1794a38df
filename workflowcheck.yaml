# Functions that are taken for non-deterministic, because of the caches and map
# loops inside them, but whose results depend only on their arguments.
decls:
  encoding/json.Marshal: false
  encoding/json.Unmarshal: false
  (*encoding/json.Encoder).Encode: false
  github.com/slipway-dev/slipway/internal/input.DecodeJSON: false
  github.com/slipway-dev/slipway/internal/input.Secrets: false
  github.com/slipway-dev/slipway/internal/memo.Read: false
  github.com/slipway-dev/slipway/internal/text.Shell: false
  # Reached only on the way to a panic, or through the allocator.
  reflect.valueMethodName: false
  runtime.mallocgc: false
  # It only interns IPv6 zone names.
  net/netip.ParseAddr: false
