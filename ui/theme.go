package ui

import (
	"image/color"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/theme"

	"arclight/assets"
)

var icon = fyne.NewStaticResource("icon.svg", assets.Icon)

// The backgrounds of panels.
const (
	colorCard    fyne.ThemeColorName = "card"
	colorMessage fyne.ThemeColorName = "message"
	colorTrouble fyne.ThemeColorName = "trouble"
)

// shades gives each colour for light and then dark, as 0xRRGGBB.
var shades = map[fyne.ThemeColorName][2]uint32{
	theme.ColorNameBackground:          {0xffffff, 0x16181e},
	theme.ColorNameOverlayBackground:   {0xffffff, 0x1c1f27},
	theme.ColorNameForeground:          {0x1c2030, 0xe7e9f0},
	theme.ColorNamePrimary:             {0x3d55e6, 0x8c9dff},
	theme.ColorNameForegroundOnPrimary: {0xffffff, 0x11142a},
	// Quiet labels are drawn in the disabled colour, so it has to stay readable.
	theme.ColorNameDisabled:        {0x6a7084, 0x9298ab},
	theme.ColorNamePlaceHolder:     {0x767c90, 0x858b9e},
	theme.ColorNameButton:          {0xe8eaf2, 0x2e323f},
	theme.ColorNameDisabledButton:  {0xeceef4, 0x272a35},
	theme.ColorNameInputBackground: {0xffffff, 0x20232c},
	theme.ColorNameInputBorder:     {0xcfd3e0, 0x3a3f4e},
	theme.ColorNameSeparator:       {0xe4e6ee, 0x2a2e39},
	theme.ColorNameError:           {0xc22b2b, 0xff8d85},
	colorCard:                      {0xf5f6fa, 0x20232c},
	colorMessage:                   {0xebeefe, 0x272d4a},
	colorTrouble:                   {0xfdeeee, 0x3a2326},
}

// palette is Fyne's theme with our colours and rounder corners. It follows the desktop's light or dark setting.
type palette struct{}

func (palette) Color(name fyne.ThemeColorName, variant fyne.ThemeVariant) color.Color {
	pair, ours := shades[name]
	if !ours {
		return theme.DefaultTheme().Color(name, variant)
	}
	rgb := pair[1]
	if variant == theme.VariantLight {
		rgb = pair[0]
	}
	return color.NRGBA{R: uint8(rgb >> 16), G: uint8(rgb >> 8), B: uint8(rgb), A: 0xff}
}

func (palette) Size(name fyne.ThemeSizeName) float32 {
	switch name {
	case theme.SizeNameText:
		return 15
	case theme.SizeNameCaptionText:
		return 13
	case theme.SizeNameInputRadius:
		return 8
	}
	return theme.DefaultTheme().Size(name)
}

func (palette) Font(style fyne.TextStyle) fyne.Resource    { return theme.DefaultTheme().Font(style) }
func (palette) Icon(name fyne.ThemeIconName) fyne.Resource { return theme.DefaultTheme().Icon(name) }
