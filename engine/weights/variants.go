package weights

import (
	"slices"
	"strings"
)

// resolveVariants hides the differences between converters, so that a model
// is written against one set of names and keys.
func (f *File) resolveVariants() {
	architecture, _ := f.Meta.String("general.architecture")
	f.collapsePerLayer(architecture + ".attention.head_count")
	f.collapsePerLayer(architecture + ".attention.head_count_kv")
	// A converter that knows the layers' kinds may still write the usual interval.
	recurrent, _ := f.Meta.Bools(architecture + ".attention.recurrent_layers")
	if first := slices.Index(recurrent, false); first >= 0 {
		f.Meta[architecture+".full_attention_interval"] = uint32(first + 1)
	}
	setting := func(key string) int {
		value, _ := f.Meta.Int(architecture + "." + key)
		return value
	}
	for i, name := range f.names {
		layer, local := splitLayer(name)
		inTower, shape := strings.HasPrefix(layer, "v."), f.Shape(name)
		if shape == nil {
			continue
		}
		rows := shape[len(shape)-1]
		switch {
		case local == "ssm_dt" && !f.Has(name+".bias"):
			f.names[i] += ".bias"
			f.tensors[f.names[i]] = f.tensors[name]
			delete(f.tensors, name)
		case local == "attn_qkv_gate.weight":
			f.serveParts(name, setting("ssm.inner_size"), "attn_qkv", "attn_gate")
		case local == "ssm_beta_alpha.weight":
			f.serveParts(name, rows/2, "ssm_beta", "ssm_alpha")
		case local == "hc_attn_down_inject.weight", local == "hc_ffn_down_inject.weight":
			reader := strings.TrimSuffix(local, "down_inject.weight")
			f.serveParts(name, setting("hyper_connection.count"), reader+"down", reader+"inject")
		case local == "ffn_gate_up_exps.weight":
			f.serveHalves(name, layer+"ffn_gate_exps.weight", layer+"ffn_up_exps.weight")
		case inTower && strings.HasPrefix(local, "attn_qkv."):
			f.serveParts(name, rows/3, "attn_q", "attn_k", "attn_v")
		case inTower && local == "ffn_up.weight":
			f.unswapFeedForward(layer)
		case local == "attn_qkv.weight" && !f.Has(layer+"ssm_out.weight"):
			headSize := setting("attention.key_length")
			if headSize == 0 {
				headSize = setting("embedding_length") / max(1, setting("attention.head_count"))
			}
			f.serveParts(name, setting("attention.head_count_kv")*headSize, "attn_q", "attn_k", "attn_v")
		}
	}
	if architecture == flashNext {
		f.resolveFlashNext()
	}
}

// splitLayer cuts a name after its layer number: "v.blk.3." and "ln1.bias".
// A name with no number has no layer.
func splitLayer(name string) (layer, local string) {
	end := 0
	for field := range strings.SplitSeq(name, ".") {
		end += len(field) + 1
		if field != "" && strings.Trim(field, "0123456789") == "" && end < len(name) {
			return name[:end], name[end:]
		}
	}
	return "", name
}

// collapsePerLayer replaces a per-layer list, which has 0 on the recurrent
// layers, by the one value that the other layers share.
func (f *File) collapsePerLayer(key string) {
	counts, _ := f.Meta.Ints(key)
	counts = slices.Compact(slices.DeleteFunc(counts, func(n int) bool { return n == 0 }))
	if len(counts) == 1 {
		f.Meta[key] = uint32(counts[0])
	}
}

// serveParts makes the parts of a joined tensor available under their own
// names. All but the first have laterRows rows. If those do not fit, the parts
// stay absent and asking for one gives the usual error.
func (f *File) serveParts(name string, laterRows int, parts ...string) {
	whole := f.tensors[name]
	last := len(whole.shape) - 1
	total := whole.shape[last]
	if laterRows <= 0 || laterRows > (total-1)/(len(parts)-1) || last == 0 && whole.kind.Quantised() {
		return
	}
	layer, local := splitLayer(name)
	_, suffix, _ := strings.Cut(local, ".")
	data, rowBytes := whole.bytes(), whole.kind.Bytes(product(whole.shape[:last]))
	rows := total - laterRows*(len(parts)-1)
	for _, part := range parts {
		if partName := layer + part + "." + suffix; !f.Has(partName) {
			t := mapped(whole.kind, append(whole.shape[:last:last], rows), data[:rows*rowBytes])
			t.part = whole.part
			f.tensors[partName] = t
		}
		data, rows = data[rows*rowBytes:], laterRows
	}
}

// serveHalves makes the first and second half of each expert's rows available as stacks of their own.
func (f *File) serveHalves(name string, halves ...string) {
	whole := f.tensors[name]
	if len(whole.shape) != 3 || whole.shape[1]%2 != 0 {
		return
	}
	rows := whole.shape[1] / 2
	for i, half := range halves {
		if !f.Has(half) {
			f.tensors[half], _ = rowRange(i*rows, (i+1)*rows, 2*rows)(whole)
		}
	}
}

// unswapFeedForward mends early projector files, whose converter gave each of
// a tower block's two feed-forward layers the other's name.
func (f *File) unswapFeedForward(layer string) {
	width, _ := f.Meta.Int("clip.vision.embedding_length")
	if f.Shape(layer + "ffn_up.weight")[0] == width {
		return
	}
	for _, suffix := range []string{".weight", ".bias"} {
		if up, down := layer+"ffn_up"+suffix, layer+"ffn_down"+suffix; f.Has(up) && f.Has(down) {
			f.tensors[up], f.tensors[down] = f.tensors[down], f.tensors[up]
		}
	}
}
