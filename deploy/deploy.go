// Package deploy embeds Stoke's CRDs in the stoke program. The chart's install hook runs that program to
// apply the CRDs, because Helm itself never upgrades CRDs. This package is not part of the stable API.
package deploy

import "embed"

// CRDs holds the CustomResourceDefinitions in chart/crds, with one YAML file for each kind.
//
//go:embed chart/crds/*.yaml
var CRDs embed.FS
