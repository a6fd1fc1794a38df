package session

import (
	"cmp"
	"fmt"
	"os"
	"os/user"
)

// userName names the person behind this process. Under sudo that is the one who typed the command.
func userName(getenv func(string) string) string {
	if name := getenv("SLIPWAY_USER"); name != "" {
		return name
	}
	name := fmt.Sprintf("uid %d", os.Getuid())
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	host, _ := os.Hostname()
	return cmp.Or(getenv("SUDO_USER"), name) + "@" + cmp.Or(host, "localhost")
}
