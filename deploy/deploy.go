// Package deploy embeds the CRDs, which the chart has the server install so that
// upgrades update them. It is not part of the stable API.
package deploy

import "embed"

// CRDs holds one file for each kind, in chart/crds.
//
//go:embed chart/crds/*.yaml
var CRDs embed.FS
