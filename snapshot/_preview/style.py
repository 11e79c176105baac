"""The style sheets.

`COMMON` stays within `.snapshot-preview`, inherits its text color and paints only translucent
tints, so that it suits any notebook's theme, light or dark, and changes nothing around it.
"""

_RULES = """
& { --line: rgba(128,136,156,.24); --tint: rgba(128,136,156,.1); --accent: #5b7cf0;
    --thumb: 70px; font: 14px/1.45 Inter, system-ui, -apple-system, "Segoe UI", sans-serif;
    font-variant-numeric: tabular-nums; font-variant-ligatures: none; text-align: left }
& * { box-sizing: border-box }
& p, & h1, & h2, & h3, & figure { margin: 0 }
& b { font-weight: 600 }
& code { font: 12.5px/1.5 ui-monospace, SFMono-Regular, Menlo, Consolas, monospace;
    padding: 0; background: none; color: inherit; white-space: pre-wrap }
& .sp-muted, & .sp-axis, & figcaption span, & th { opacity: .68; font-size: 12px }
& .sp-card { border: 1px solid var(--line); border-radius: 10px; margin: 10px 0;
    background: var(--card, none); overflow-x: auto }
& .sp-field { display: flex; flex-wrap: wrap; gap: 12px 32px; padding: 18px 20px }
& .sp-field + .sp-field { border-top: 1px solid var(--line) }
& .sp-about { flex: 0 0 240px; min-width: 0; overflow-wrap: anywhere }
& h3 { font-size: 15px; font-weight: 600; margin-bottom: 4px }
& code.sp-type { display: inline-block; padding: 1px 7px; border-radius: 5px;
    background: rgba(91,124,240,.16); margin-bottom: 10px }
& .sp-meter { display: block; height: 5px; border-radius: 3px; background: var(--line) }
& .sp-meter span { display: block; height: 100%; border-radius: 3px; background: var(--accent) }
& .sp-about .sp-meter { margin-bottom: 5px }
& .sp-shown { flex: 1 1 300px; min-width: 0; display: flex; flex-wrap: wrap; gap: 14px 32px }
& figcaption { font-size: 12px; margin-bottom: 6px }
& figcaption span { display: inline-block }
& figcaption b { margin-right: 4px }
& .sp-gallery { flex: 0 0 100% }
& .sp-gallery div { display: flex; flex-wrap: wrap; gap: 6px }
& img { width: var(--thumb); height: var(--thumb); max-width: none; margin: 0; border-radius: 6px;
    object-fit: contain; background: var(--tint); vertical-align: middle }
& img.sp-pixels { image-rendering: pixelated }
& .sp-chart { flex: 1 1 280px; min-width: 0 }
& svg { display: block; width: 100%; height: 52px; fill: var(--accent);
    border-bottom: 1px solid var(--line) }
& rect:hover { opacity: .6 }
& .sp-axis { display: flex; justify-content: space-between; gap: 12px; margin-top: 3px }
& .sp-each { gap: 0 }
& .sp-each span { flex: 1; text-align: center }
& .sp-tally { display: grid; grid-template-columns: minmax(0, min(50%, 190px)) 1fr 38px;
    gap: 10px; align-items: center; font-size: 12px }
& .sp-tally code { white-space: pre; overflow: hidden; text-overflow: ellipsis }
& .sp-tally > :last-child { text-align: right }
& table { width: 100%; margin: 0; border-collapse: collapse; table-layout: auto; font-size: 13px;
    color: inherit }
& table tbody tr:nth-child(n) { background: none }
& table th, & table td { padding: 7px 14px; text-align: left; vertical-align: middle;
    max-width: none; white-space: nowrap }
& th { font-weight: 600 }
& thead + tbody tr, & tr + tr { border-top: 1px solid var(--line) }
& .sp-records { --thumb: 40px }
& .sp-records td:first-child { opacity: .68 }
& .sp-records td:last-child { width: 100% }
& .sp-records img { margin-right: 6px }
& .sp-records code { white-space: pre }
& .sp-long { min-width: 260px; white-space: normal; overflow-wrap: anywhere }
& .sp-long code { white-space: pre-wrap }
& .sp-long span { white-space: nowrap }
& .sp-pairs td:first-child { width: 27%; padding-left: 20px; opacity: .68 }
& .sp-pairs td { white-space: pre-wrap; overflow-wrap: anywhere }
&.sp-short { --thumb: 48px; max-width: 960px }
&.sp-short .sp-field { padding: 10px 14px; gap: 8px 24px }
&.sp-short .sp-shown { gap: 8px 24px }
&.sp-short .sp-chart { flex-basis: 160px }
&.sp-short .sp-gallery { flex: 0 1 auto }
&.sp-short svg { height: 32px }
&.sp-short code.sp-type { margin-bottom: 6px }
"""
COMMON = _RULES.replace("&", ".snapshot-preview")

PAGE = """
:root { color-scheme: light dark; color: #1b2030; background: #f6f7fa; --card: #fff }
@media (prefers-color-scheme: dark) {
    :root { color: #e4e7ef; background: #11131a; --card: #191c26 }
}
body { max-width: 1120px; margin: 0 auto; padding: 36px 24px 56px; box-sizing: border-box }
header { margin-bottom: 18px; overflow-wrap: anywhere }
h1 { font-size: 28px; font-weight: 700; letter-spacing: -.02em }
h2 { font-size: 17px; font-weight: 600 }
section { margin-top: 28px }
.sp-heading { display: flex; flex-wrap: wrap; gap: 0 12px; align-items: baseline }
.sp-totals { display: flex; flex-wrap: wrap }
.sp-totals div { flex: 1 0 140px; padding: 14px 20px }
.sp-totals b { display: block; font-size: 22px; letter-spacing: -.01em }
.sp-totals span { opacity: .68; font-size: 13px }
"""
