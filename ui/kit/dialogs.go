package kit

import (
	"errors"
	"path/filepath"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/dialog"
	"fyne.io/fyne/v2/storage"
)

// ChooseFile asks for a file with one of the extensions, or any file if there are none.
func ChooseFile(w fyne.Window, extensions []string, chosen func(path string), failed func(error)) {
	d := dialog.NewFileOpen(func(file fyne.URIReadCloser, err error) {
		if err != nil {
			failed(errors.Join(err, errors.New("choose a file that you may read")))
		} else if file != nil {
			_ = file.Close()
			chosen(filepath.FromSlash(file.URI().Path()))
		}
	}, w)
	if len(extensions) > 0 {
		d.SetFilter(storage.NewExtensionFileFilter(extensions))
	}
	ShowFileDialog(w, d)
}

// ChooseFolder asks for a folder.
func ChooseFolder(w fyne.Window, chosen func(path string), failed func(error)) {
	ShowFileDialog(w, dialog.NewFolderOpen(func(folder fyne.ListableURI, err error) {
		if err != nil {
			failed(errors.Join(err, errors.New("choose a folder that you may read")))
		} else if folder != nil {
			chosen(filepath.FromSlash(folder.Path()))
		}
	}, w))
}

// ShowFileDialog shows a dialog nearly as large as the window.
func ShowFileDialog(w fyne.Window, d *dialog.FileDialog) {
	// The grid cuts long names short, and model names differ at their ends.
	d.SetView(dialog.ListView)
	d.Show()
	d.Resize(w.Canvas().Size().SubtractWidthHeight(120, 100))
}
