package zos

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"

	"github.com/centrifuge/go-substrate-rpc-client/v4/types"
	"github.com/centrifuge/go-substrate-rpc-client/v4/types/codec"
	"github.com/gorilla/websocket"
	rmb "github.com/threefoldtech/tfgrid-sdk-go/rmb-sdk-go/peer/types"
	"google.golang.org/protobuf/proto"

	"github.com/slipway-dev/slipway/sandbox/wire"
)

// socket is a websocket that several goroutines write to.
type socket struct {
	*websocket.Conn
	mu sync.Mutex
}

func (s *socket) send(kind int, frame []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = s.WriteMessage(kind, frame) // the reader notices a broken socket
}

// upgrade returns a socket that is closed with the grid at the latest.
func (g *Grid) upgrade(w http.ResponseWriter, r *http.Request, use func(*socket)) {
	conn, err := (&websocket.Upgrader{CheckOrigin: func(*http.Request) bool { return true }}).Upgrade(w, r, nil)
	if err != nil {
		return
	}
	defer func() { _ = conn.Close() }()
	defer g.afterClose(func() { _ = conn.Close() })()
	use(&socket{Conn: conn})
}

// Relay forwards envelopes between twins. It does not verify a token: the two ends sign and encrypt what they send.
func (g *Grid) Relay() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var claims struct {
			Twin    uint32 `json:"sub"`
			Session string `json:"sid"`
		}
		_, rest, _ := strings.Cut(r.URL.RawQuery, ".")
		encoded, _, _ := strings.Cut(rest, ".")
		if decoded, _ := base64.RawURLEncoding.DecodeString(encoded); json.Unmarshal(decoded, &claims) != nil {
			http.Error(w, "invalid token", http.StatusBadRequest)
			return
		}
		// Entered before the handshake ends, so that no reply to this peer can miss it.
		inbox := make(chan []byte, 64)
		g.peers.Store(address(claims.Twin, claims.Session), inbox)
		defer g.peers.CompareAndDelete(address(claims.Twin, claims.Session), inbox)
		g.upgrade(w, r, func(s *socket) { g.relay(s, inbox) })
	})
}

func address(twin uint32, session string) string { return fmt.Sprintf("%d/%s", twin, session) }

func (g *Grid) relay(s *socket, inbox <-chan []byte) {
	gone := make(chan struct{})
	defer close(gone)
	go func() {
		for {
			select {
			case frame := <-inbox:
				s.send(websocket.BinaryMessage, frame)
			case <-gone:
				return
			}
		}
	}()
	for {
		_, frame, err := s.ReadMessage()
		if err != nil {
			return
		}
		var envelope rmb.Envelope
		if proto.Unmarshal(frame, &envelope) != nil {
			continue
		}
		if to, online := g.peers.Load(address(envelope.GetDestination().GetTwin(), envelope.GetDestination().GetConnection())); online {
			select {
			case to.(chan []byte) <- frame:
			default:
			}
		}
	}
}

type rpcRequest struct {
	ID     json.RawMessage   `json:"id"`
	Method string            `json:"method"`
	Params []json.RawMessage `json:"params"`
}

func (r rpcRequest) firstParam() (text string) {
	if len(r.Params) > 0 {
		_ = json.Unmarshal(r.Params[0], &text)
	}
	return text
}

// Chain serves TFChain's JSON-RPC.
func (g *Grid) Chain() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		g.upgrade(w, r, func(s *socket) {
			for {
				var request rpcRequest
				if s.ReadJSON(&request) != nil {
					return
				}
				var frames []string
				call := wire.Call{System: system, Name: request.Method, Write: request.Method == "author_submitAndWatchExtrinsic"}
				if !g.tap.Carry(call, func() { frames = g.chain.answer(request) }) {
					return
				}
				for _, frame := range frames {
					s.send(websocket.TextMessage, []byte(frame))
				}
			}
		})
	})
}

// answer reports a failed call as an RPC error, where the real chain puts an event in the block.
func (c *chain) answer(request rpcRequest) []string {
	result := func(value string) string {
		return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":%s}`, request.ID, value)
	}
	failure := func(message string) []string {
		return []string{fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"error":{"code":1010,"message":%q}}`, request.ID, message)}
	}
	hash := fmt.Sprintf(`"%#x"`, c.genesis[:])
	switch request.Method {
	case "state_getMetadata":
		return []string{result(fmt.Sprintf(`"%#x"`, mustEncode(c.metadata)))}
	case "state_getStorage":
		key, _ := codec.HexDecodeString(request.firstParam())
		if value := c.storage(key); value != nil {
			return []string{result(fmt.Sprintf(`"%#x"`, value))}
		}
		return []string{result("null")}
	case "chain_getBlockHash":
		return []string{result(hash)}
	case "state_getRuntimeVersion":
		return []string{result(fmt.Sprintf(`{"specVersion":%d,"transactionVersion":%[1]d,"apis":[]}`, runtimeVersion))}
	case "chain_getBlock":
		return []string{result(`{"block":{"extrinsics":[]}}`)}
	case "author_unwatchExtrinsic":
		return []string{result("true")}
	case "author_submitAndWatchExtrinsic":
		var extrinsic types.Extrinsic
		if err := codec.DecodeFromHex(request.firstParam(), &extrinsic); err != nil {
			return failure(err.Error())
		}
		if err := c.apply(extrinsic); err != nil {
			return failure(err.Error())
		}
		return []string{result(`"1"`), `{"jsonrpc":"2.0","method":"author_extrinsicUpdate","params":{"subscription":"1","result":{"inBlock":` + hash + `}}}`}
	default:
		return failure("Method not found")
	}
}
