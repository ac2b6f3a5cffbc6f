package dsn

import (
	"fmt"
	"regexp"
)

// tlsMode is a level of protection. A greater one is stronger.
type tlsMode int

const (
	tlsUnset tlsMode = iota
	tlsOff
	tlsAllowed
	tlsPreferred
	tlsUnverified
	tlsVerifyCA
	tlsVerifyFull
)

// tlsModes has the values of every client's mode option, folded.
var tlsModes = map[string]tlsMode{
	"disable": tlsOff, "disabled": tlsOff, "none": tlsOff, "false": tlsOff, "0": tlsOff,
	"allow": tlsAllowed, "prefer": tlsPreferred, "preferred": tlsPreferred,
	"require": tlsUnverified, "required": tlsUnverified, "trust": tlsUnverified,
	"skipverify": tlsUnverified, "noverify": tlsUnverified, "acceptinvalidcerts": tlsUnverified,
	"verifyca": tlsVerifyCA, "verifyfull": tlsVerifyFull, "verifyidentity": tlsVerifyFull,
	"strict": tlsVerifyFull, "true": tlsVerifyFull, "1": tlsVerifyFull,
}

// aboutTLS matches the key of any option about TLS.
var aboutTLS = regexp.MustCompile(`^ssl|ssl$|tls|certificate|sslcert|keystore|truststore`)

// tlsRequest gathers what the options of an address say of TLS.
type tlsRequest struct {
	strongest tlsMode
	// switchedOn is set by an option such as useSSL=true, which does not say how much to verify.
	switchedOn bool
	trustsAny  bool
}

// read notes an option, and reports whether it is one that chooses the mode.
func (r *tlsRequest) read(o option) (bool, error) {
	mode, known := tlsModes[fold(o.value)]
	switch o.key {
	case "sslmode", "tls", "sslaccept":
		r.strongest = max(r.strongest, mode)
	case "ssl", "usessl", "requiressl":
		if mode == tlsVerifyFull {
			r.switchedOn = true
		} else {
			r.strongest = max(r.strongest, mode)
		}
	case "verifyservercertificate":
		if mode == tlsOff {
			r.trustsAny = true
		} else {
			r.strongest = max(r.strongest, mode)
		}
	case "trustservercertificate":
		r.trustsAny = mode == tlsVerifyFull
	default:
		return false, nil
	}
	if !known {
		return true, fmt.Errorf("%w; write sslmode=disable, prefer, require, verify-ca or verify-full", o.invalid())
	}
	return true, nil
}

// mode returns the strongest mode that was asked for. TLS that is only switched on verifies the server.
func (r *tlsRequest) mode() tlsMode {
	switch {
	case !r.switchedOn || r.strongest >= tlsUnverified:
		return r.strongest
	case r.trustsAny:
		return tlsUnverified
	default:
		return tlsVerifyFull
	}
}
