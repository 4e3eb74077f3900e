package cli

import (
	"reflect"
	"strings"
	"testing"

	"arclight/app"
	"arclight/app/config"
)

func TestTheWindowsFlagsWinOverSavedSettingsEvenAtTheirDefaults(t *testing.T) {
	saved := app.Settings{Device: "sycl", Threads: 3, MaxContext: 4096, Int8KV: true, ExpertCache: app.CacheSize{Fixed: true, Slots: 9}, GRF: 256}
	for args, want := range map[string]app.Settings{
		"arclight": saved,
		"arclight --device auto --threads 0 --kv f16 --expert-cache auto --spec 0": {Device: "auto", MaxContext: 4096, Drafts: new(0), GRF: 256},
	} {
		var got app.Settings
		Main(strings.Fields(args), "", func(_ string, flags config.Flags) error {
			got = flags(saved)
			return nil
		})
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s gave %+v", args, got)
		}
	}
}
