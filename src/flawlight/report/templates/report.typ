// The customer's report. pdf.py writes data.json, whose strings are shown as they are and never evaluated.
#let data = json("data.json")
#let (quiet, rule, panel) = (rgb("#55606e"), rgb("#c9d0d9"), rgb("#f1f4f8"))
#let inks = (accept: rgb("#005a9c"), review: rgb("#7a5200"), reject: rgb("#a83c00"))

#let outcome(name) = if name == none [No verdict] else {
  text(fill: inks.at(name), weight: "bold", data.signs.at(name) + sym.space.nobreak + upper(name.first()) + name.slice(1))
}
#let note(body) = text(fill: quiet, size: 0.9em, body)
#let noted(body, ..notes) = {
  let notes = notes.pos().filter(one => one != "")
  body
  if notes.len() > 0 { linebreak() + note(notes.join(" ")) }
}
#let drawing(svg) = image(bytes(svg), format: "svg", width: 100%)
#let captioned((svg, caption)) = stack(spacing: 3pt, drawing(svg), align(center, text(6.5pt, fill: quiet, caption)))
#let threes(cells) = grid(columns: (1fr,) * 3, gutter: 5pt, align: horizon, ..cells)
#let key(entries) = block(sticky: true, entries.map(((symbol, colour, name)) => box[#text(rgb(colour), symbol) #name]).join(h(1.2em)))
#let facts(pairs) = grid(
  columns: (auto, 1fr), column-gutter: 12pt, row-gutter: 5.5pt,
  ..pairs.map(((name, fact)) => (text(fill: quiet, name), fact)).flatten(),
)
#let listing(columns, headings, rows) = table(
  columns: columns, table.header(..headings.map(strong)), ..rows.flatten(),
)

#set document(title: "Inspection report: " + data.subject, keywords: data.keywords)
#set text(font: "DejaVu Sans", size: 8.5pt, fill: rgb("#1b2430"), lang: "en")
#set par(leading: 0.6em, spacing: 0.95em)
#set table(stroke: (_, _) => (bottom: 0.4pt + rule), fill: (_, row) => if row == 0 { panel }, inset: 4.5pt)
#set table.cell(breakable: false)
#set page(paper: data.paper, margin: (x: 18mm, top: 16mm, bottom: 24mm), footer: context {
  set text(7pt, fill: quiet)
  grid(
    columns: (1fr, auto), gutter: 14pt,
    block(height: 3.2em, clip: true, inset: (top: 1pt), data.subject),
    pad(top: 1pt)[#outcome(data.verdict) · Revision #data.revision · Page #counter(page).display("1 of 1", both: true)],
  )
})
#show heading: set block(above: 1.7em, below: 0.8em)
#show heading: set text(11pt)
// A long path or name has no spaces, and must still break at the margin. A checksum fits on its line.
#show regex("\S{28,}"): word => if word.text.match(regex("^[0-9a-f]{64}$")) != none { word } else {
  word.text.clusters().chunks(6).map(letters => box(letters.join())).join()
}

#grid(
  columns: (1fr, auto), gutter: 14pt,
  [#text(fill: quiet)[CT inspection report · #data.issue] #parbreak() #text(17pt, weight: "bold", data.title)],
  if data.logo { align(right, image("logo.png", width: 45mm, height: 16mm, fit: "contain")) },
)
#facts(data.details)

#let ink = inks.at(str(if data.verdict == none { "" } else { data.verdict }), default: quiet)
#block(width: 100%, fill: ink.lighten(91%), stroke: (left: 4pt + ink), inset: (x: 12pt, y: 10pt), above: 1.4em)[
  #text(16pt, outcome(data.verdict))
  #for sentence in data.reasons + data.warnings { par(sentence) }
  #par(note(data.notes))
]
#grid(
  columns: (1fr,) * data.figures.len(), gutter: 5pt, fill: panel, inset: 7pt,
  ..data.figures.map(((value, name)) => noted(text(11pt, strong(value)), name)),
)
#note[Ranges in brackets are 90 % intervals. A diameter is that of the smallest sphere around a defect.]
#if data.is_spelt { note[ A letter for which there was no font is given by its Unicode number.] }

#if data.parts.len() > 1 {
  listing(
    (auto, 1fr, auto, auto, auto), ("Part", "Place", "Defects", "Porosity", "Verdict"),
    data.parts.map(part => part.slice(0, -1) + (outcome(part.last()),)),
  )
}

#if data.zones.len() > 0 [= The rules]
#for zone in data.zones {
  block(sticky: true, above: 1.2em, below: 0.7em)[#strong(zone.scope) #h(0.4em) #note(zone.notes.join(" "))]
  listing((auto, 1fr, 1.2fr), ("Outcome", "Rule", "What was found"), zone.checks.map(check => (
    outcome(check.outcome),
    noted(check.requirement, ..check.conditions),
    noted(check.finding, check.range, check.difference),
  )))
}

#for section in data.sections {
  heading(section.heading)
  block(sticky: true, note(section.sentences))
  listing((auto,) * (section.columns.len() - 1) + (1fr,), section.columns, section.rows)
}

#if data.overrulings.len() > 0 [
  = The inspector's decisions
  #listing((1.3fr, 0.75fr, 1.2fr), ("Decision", "By", "Reason"), data.overrulings.map(one => (
    noted(one.what, one.detail), noted(one.name, one.time), one.reason,
  ).map(table.cell.with(breakable: true))))
]

#if data.sensitivity != none {
  let (sentences, maps, bars) = data.sensitivity
  block(breakable: false, above: 1.7em)[
    = What this scan can show
    #sentences
    #threes(maps.map(drawing))
    #let colours = bars.first().steps.map(step => grid.cell(fill: rgb(step.first()))[])
    #grid(
      columns: (auto,) + (1fr,) * colours.len(), inset: 3pt, align: center, [], ..colours,
      ..bars.map(bar => (align(left, note(bar.name)), bar.steps.map(array.last))).flatten(),
    )
  ]
}

#if data.gaps.len() > 0 [= What was not inspected]
#if data.gap_maps.len() > 0 { key(data.gap_key) + threes(data.gap_maps.map(drawing)) }
#if data.gaps.len() > 0 {
  listing((auto, 1fr), ("Gap", "Why and where"), data.gaps.map(gap => (noted(gap.reason, gap.volume), gap.sentence)))
}

#if data.cards.len() > 0 {
  heading(data.cards_heading)
  block(sticky: true, note(data.slice_key))
  for card in data.cards {
    block(breakable: false, grid(
      columns: (if card.slices.len() > 0 { 60% } else { 0% }, 1fr), gutter: 10pt,
      threes(card.slices.map(captioned)), par(strong(card.heading)) + par(card.facts),
    ))
  }
  par(data.more)
}

#if data.maps.len() > 0 {
  block(breakable: false, above: 1.7em)[
    = Where the defects lie
    #key(data.map_key)
    #threes(data.maps.map(drawing))
  ]
}

#if data.shape != none {
  let shape = data.shape
  block(breakable: false, above: 1.7em)[
    = The shape
    #shape.sentences
    #threes(shape.pictures.map(drawing))
    #block(width: 66%, stack(
      spacing: 3pt,
      rect(width: 100%, height: 6pt, fill: gradient.linear(..shape.ramp.map(rgb), space: rgb)),
      note(grid(columns: (1fr, auto, 1fr), shape.ends.first() + ", missing", "0", align(right, "extra, " + shape.ends.last()))),
    ))
  ]
  if shape.walls.len() > 0 {
    note[The thinnest walls are #shape.walls.map(((letter, thickness, place)) => [#strong(letter), #thickness at #place]).join("; ").]
  }
  block(breakable: false, threes(shape.sections.map(captioned)) + par(note(shape.key)))
}

#block(breakable: false, above: 1.7em)[
  = Scan and checksums
  #facts(data.facts + data.checksums.map(((name, sum)) => (name + ", SHA-256", text(font: "DejaVu Sans Mono", 8pt, sum))))

  = Signature
  #facts((("This report is about", data.subject), ("Verdict", [#outcome(data.verdict), at revision #data.revision])))
  #for sentence in data.signatures { par(strong(sentence)) }
  #par(note(data.proof))
  #v(11mm)
  #grid(
    columns: (1.3fr, 0.8fr, 1.3fr), gutter: 14pt, inset: (top: 4pt), stroke: (top: 0.5pt),
    ..("Name", "Date", "Signature").map(note),
  )
]
