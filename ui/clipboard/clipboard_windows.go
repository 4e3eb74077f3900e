package clipboard

import "golang.design/x/clipboard"

// Read asks Windows. It may wait for another program, so it does not belong on Fyne's goroutine.
func Read() (Content, error) {
	// Spreadsheets offer a picture of the cells beside their text, and the text is what was meant.
	if err := clipboard.Init(); err != nil || len(clipboard.Read(clipboard.FmtText)) > 0 {
		return Content{}, err
	}
	return Content{Picture: clipboard.Read(clipboard.FmtImage)}, nil
}
