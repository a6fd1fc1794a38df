package api_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/slipway-dev/slipway/api"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

func TestEverySpellingOfAMACIsTheSameMAC(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := rapid.SliceOfN(rapid.Byte(), 6, 6).Draw(t, "octets")
		canonical := net.HardwareAddr(b).String()
		for _, spelling := range []string{
			strings.ToUpper(canonical), strings.ReplaceAll(canonical, ":", "-"), strings.ReplaceAll(canonical, ":", " "),
			fmt.Sprintf("%x", b), fmt.Sprintf("%x.%x.%x", b[:2], b[2:4], b[4:]), fmt.Sprintf("%X-%X", b[:3], b[3:]),
			fmt.Sprintf("%x:%x:%x:%x:%x:%x", b[0], b[1], b[2], b[3], b[4], b[5]),
		} {
			mac, err := api.ParseMAC(spelling)
			require.NoError(t, err)
			require.Equal(t, api.MAC(canonical), mac, spelling)
		}
	})
	for _, wrong := range []string{"", "52:54:00:00:00", "52:54:00:00:00:01:02", "525:4:00:00:00:01", "52:54:00:00:00:0g", "5.25E+11"} {
		_, err := api.ParseMAC(wrong)
		assert.Error(t, err, wrong)
	}
}

func TestASizeIsWrittenExactly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := api.Size(rapid.Int64Range(1, 5000).Draw(t, "number") * rapid.SampledFrom([]int64{1, 1000, 1 << 20, 1e9, 1 << 40}).Draw(t, "unit"))
		var back api.Size
		require.NoError(t, back.UnmarshalText([]byte(size.String())))
		require.Equal(t, size, back)
	})
	for written, bytes := range map[string]api.Size{"32GB": 32e9, "15GiB": 15 << 30, "1.92 tb": 1920e9, "the rest": api.Rest} {
		var size api.Size
		require.NoError(t, size.UnmarshalText([]byte(written)))
		assert.Equal(t, bytes, size)
	}
}

func TestAPlainSecretCannotBeSentOrPrinted(t *testing.T) {
	in := &api.EnrollInput{}
	require.NoError(t, in.PowerParameters.Pass.SetShorthand("hunter2"))
	_, err := json.Marshal(in)
	require.Error(t, err)
	assert.NotContains(t, fmt.Sprintf("%v %+v %#v %v", in, in, in, err), "hunter2")
}

func TestRunID(t *testing.T) {
	assert.Equal(t, "enroll-machine/node01", api.RunID(&api.EnrollInput{Hostname: "Node01"}))
}

func TestEnrollInputProblems(t *testing.T) {
	for words, spoil := range map[string]func(*api.EnrollInput){
		"hostname: must be the short name; write hostname: a and domain: b": func(in *api.EnrollInput) { in.Hostname = "a.b" },
		"hostname: \"10-0-0-5\" looks like an IP address":                   func(in *api.EnrollInput) { in.Hostname = "10-0-0-5" },
		"pxe_mac_address: is required, except for power type ipmi":          func(in *api.EnrollInput) { in.PowerType, in.PXEMACAddress = api.PowerRedfish, "" },
		"pxe_mac_address: is required, unless power_address is":             func(in *api.EnrollInput) { in.PXEMACAddress = "" },
		"power_parameters.power_address: has a password in its URL":         func(in *api.EnrollInput) { in.PowerParameters.Address = "https://u:p@bmc" },
		"tags[0]: \"a b\" may hold only":                                    func(in *api.EnrollInput) { in.Tags = []string{"a b"} },
	} {
		in := &api.EnrollInput{Hostname: "n1", PXEMACAddress: "52:54:00:00:00:01", PowerType: api.PowerIPMI, PowerParameters: api.PowerParameters{Address: "a"}}
		require.Empty(t, in.Validate())
		spoil(in)
		assert.ErrorContains(t, in.Validate().Err(), words)
	}
}
