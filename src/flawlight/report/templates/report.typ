// The customer's report. pdf.py writes data.json, whose strings are shown as they are and never evaluated.
#let data = json("data.json")
#let (quiet, rule, panel) = (rgb("#55606e"), rgb("#c9d0d9"), rgb("#f1f4f8"))
#let inks = (accept: rgb("#005a9c"), review: rgb("#7a5200"), reject: rgb("#a83c00"))

#let outcome(name) = if name == none [No verdict] else {
  text(fill: inks.at(name), weight: "bold", data.signs.at(name) + sym.space.nobreak + upper(name.first()) + name.slice(1))
}
#let note(body) = text(fill: quiet, size: 0.9em, body)
#let pictures(items, columns) = grid(columns: (1fr,) * columns, gutter: 4pt, ..items.map(((svg, caption)) => stack(
  spacing: 3pt, image(bytes(svg), format: "svg", width: 100%), align(center, text(6pt, fill: quiet, caption)),
)))
#let cell(one) = table.cell(breakable: one.text.len() > 400, {
  if one.outcome != none { outcome(one.outcome) }
  if one.text == "" { one.defects.map(str).join(", ") } else { one.text }
  if one.note.trim() != "" { linebreak() + note(one.note) }
})

// Draws one of the blocks of report/blocks.py.
#let draw((kind, items, heading, columns, ..rest)) = if kind == "text" {
  block(sticky: true, items.join(" "))
} else if kind == "note" {
  block(sticky: true, note(items.join(" ")))
} else if kind == "strong" {
  par(strong(items.join(" ")))
} else if kind == "verdict" {
  let ink = inks.at(heading, default: quiet)
  block(width: 100%, fill: ink.lighten(91%), stroke: (left: 4pt + ink), inset: (x: 12pt, y: 10pt), above: 1.4em, {
    text(16pt, outcome(data.verdict))
    for sentence in items { par(sentence) }
    par(note(rest.note))
  })
} else if kind == "figures" {
  grid(
    columns: items.map(((name, value)) => (calc.max(name.len(), 1.5 * value.len()) + 4) * 1fr), gutter: 5pt, fill: panel, inset: 7pt, align: bottom,
    ..items.map(((name, value)) => note(name) + linebreak() + text(9pt, strong(value))),
  )
} else if kind in ("facts", "checksums") {
  let shown(value) = if kind == "facts" { value } else { text(font: "DejaVu Sans Mono", 7.5pt, value) }
  grid(
    columns: (49mm, 1fr), column-gutter: 6pt, row-gutter: 5.5pt,
    ..items.map(((name, value)) => (text(fill: quiet, name), shown(value))).flatten(),
  )
} else if kind == "table" {
  if heading != "" { block(sticky: true, above: 1.2em, below: 0.7em, strong(heading) + h(0.6em) + note(rest.note)) }
  // The columns that hold sentences share the room.
  let is-long = range(columns.len()).map(at => items.any(row => row.at(at).text.len() + row.at(at).note.len() > 32))
  table(
    columns: is-long.enumerate().map(((at, long)) => if long or (true not in is-long and at == columns.len() - 1) { 1fr } else { auto }),
    table.header(..columns.map(strong)), ..items.flatten().map(cell),
  )
} else if kind == "key" {
  block(sticky: true, items.map(((symbol, colour, name)) => box[#text(rgb(colour), symbol) #name]).join(h(1.2em)))
} else if kind == "bar" {
  grid(
    columns: (auto,) + (1fr,) * columns.len(), inset: 3pt, align: center,
    [], ..columns.map(colour => grid.cell(fill: rgb(colour))[]), ..items.flatten().map(note),
  )
} else if kind == "pictures" {
  block(breakable: false, pictures(items, 3) + if rest.note != "" { par(note(rest.note)) })
} else if kind == "card" {
  block(breakable: false, above: 1.2em, par(strong(heading) + linebreak() + note(rest.note)) + pictures(items, 6))
}

#set document(title: data.kind + ": " + data.title, keywords: data.keywords)
#set text(font: "DejaVu Sans", size: 8.5pt, fill: rgb("#1b2430"), lang: "en")
#set par(leading: 0.6em, spacing: 0.95em)
#set table(stroke: (_, _) => (bottom: 0.4pt + rule), fill: (_, row) => if row == 0 { panel }, inset: 4.5pt)
#show heading: set block(above: 1.7em, below: 0.8em)
#show heading: set text(11pt)
#show regex("[0-9] (mm|%)"): it => it.text.replace(" ", "\u{a0}") // a figure stays with its unit
// A long name with no spaces must still break at the margin. A checksum fits on its line, and scripts
// that run from right to left cannot be cut up.
#show regex("[^\\s\\p{Arabic}\\p{Hebrew}]{28,}"): word => if word.text.match(regex("^[0-9a-f]{64}$")) != none { word } else {
  word.text.clusters().chunks(6).map(letters => box(letters.join())).join()
}

// The bottom margin grows with the footer, so that a long name is whole on every page.
#let subject = block(width: 112mm, text(7pt, fill: quiet, data.title))
#context {
  let standing = context [#if data.revision != none [#outcome(data.verdict) · Revision #data.revision · ]Page #counter(page).display("1 of 1", both: true)]
  set page(
    paper: data.paper, margin: (x: 18mm, top: 16mm, bottom: 18mm + measure(subject).height), footer-descent: 6mm,
    footer: grid(columns: (auto, 1fr), subject, align(right, text(7pt, fill: quiet, standing))),
  )
  grid(
    columns: (1fr, auto), gutter: 14pt,
    [#text(fill: quiet)[#data.kind · #data.issue] #parbreak() #text(if data.title.len() > 90 { 11pt } else { 17pt }, weight: "bold", data.title)],
    if data.logo { align(right, image("logo.png", width: 45mm, height: 16mm, fit: "contain")) },
  )
  for section in data.sections {
    block(breakable: section.name not in ("signature", "sensitivity", "where"), width: 100%, above: 1.7em, {
      if section.heading != "" { heading(section.heading) }
      for one in section.blocks { draw(one) }
      if section.name == "signature" {
        v(11mm)
        grid(columns: (1.3fr, 0.8fr, 1.3fr), gutter: 14pt, inset: (top: 4pt), stroke: (top: 0.5pt), ..("Name", "Date", "Signature").map(note))
      }
    })
  }
}
