// A statement's rows as a table, as JSON or as a plot.

import { fill, h, verbatim, visible } from '../lib/dom.js'
import { clock, count } from '../lib/format.js'
import { Numeral, jsonView, member, stringify } from '../lib/json.js'
import { field, remember } from '../lib/route.js'
import { button, empty, memberColumns, menu, table, valueCell } from '../lib/widgets.js'
import { COLOURS } from '../plot/draw.js'
import { PLOT_HINT, Plot, tip } from '../plot/plot.js'

/** @typedef {import('../lib/json.js').Json} Json */

const ROWS_A_PAGE = 100
const MAX_COLUMNS = 60
const MAX_JSON_CHARACTERS = 256 << 10
const TIME = /^\d{4}-\d\d-\d\d(T\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d))?$/

/**
 * @param {Json[]} rows
 * @param {(rows: Json[]) => [Node, string]} draw Gives a page of rows, and a remark on it.
 */
function paged(rows, draw) {
  const [content, place] = [h('div'), h('span')]
  let offset = 0
  /** @param {number} by */
  function turn(by) {
    offset += by
    const page = rows.slice(offset, offset + ROWS_A_PAGE)
    const [drawn, remark] = draw(page)
    fill(content, drawn)
    fill(place, `${count(offset + 1)}–${count(offset + page.length)} of ${count(rows.length)}. ${remark}`)
    previous.disabled = offset === 0
    next.disabled = offset + page.length === rows.length
    footer.hidden = previous.disabled && next.disabled && !remark
  }
  const [previous, next] = [button('Previous', () => turn(-ROWS_A_PAGE)), button('Next', () => turn(ROWS_A_PAGE))]
  const footer = h('footer', {}, place, previous, next)
  turn(0)
  return [content, footer]
}

/** @param {Json[]} rows */
export function tableResults(rows) {
  return paged(rows, (page) => {
    const members = page.every((row) => row instanceof Map) ? memberColumns(page) : []
    const columns = members.length > 0 ? members.slice(0, MAX_COLUMNS) : [{ title: 'Value', cell: valueCell }]
    const hidden = members.length - MAX_COLUMNS
    return [table(columns, page), hidden > 0 ? `${count(hidden)} more columns are in the JSON.` : '']
  })
}

/** @param {Json[]} rows */
export function jsonResults(rows) {
  return paged(rows, (page) => {
    const text = stringify(page, MAX_JSON_CHARACTERS)
    const remark = text.length > MAX_JSON_CHARACTERS ? 'Only their start is shown; the download has them whole.' : ''
    return [jsonView(text.slice(0, MAX_JSON_CHARACTERS)), remark]
  })
}

/** @param {Json | undefined} value */
const numberOf = (value) => (value instanceof Numeral ? Number(value.text) : NaN)

/** @param {Json | undefined} value */
const labelOf = (value) => visible((typeof value === 'string' ? value : value === undefined ? '–' : stringify(value, 80)).slice(0, 80))

/**
 * What kind of axis a column makes, and each row's place on it.
 * @param {(Json | undefined)[]} values
 * @returns {{axis: import('../plot/draw.js').Scene['axis'], places: number[]}}
 */
function axisOf(values) {
  const given = values.filter((it) => it !== undefined && it !== null)
  if (given.length > 0 && given.every((it) => it instanceof Numeral)) return { axis: 'number', places: values.map(numberOf) }
  if (given.length > 0 && given.every((it) => typeof it === 'string' && TIME.test(it))) {
    return { axis: 'time', places: values.map((it) => (typeof it === 'string' ? Date.parse(it) : NaN)) }
  }
  return { axis: values.map(labelOf), places: values.map((_, index) => index) }
}

/**
 * One column goes along the bottom, and each other column of numbers is a line, or a set of bars.
 * @param {Json[]} given
 * @param {AbortSignal} signal
 */
export function plotResults(given, signal) {
  const rows = given.map((row) => (row instanceof Map ? row : new Map([['value', row]])))
  const columns = memberColumns(rows).slice(0, MAX_COLUMNS)
  const numeric = columns.filter((it) => it.class === 'right').map((it) => it.name)
  if (numeric.length === 0) return empty('Nothing to plot', 'Select a column of numbers, and a time, label or number to put it against.')
  const names = columns.map((it) => it.name).filter((name) => numeric.length > 1 || name !== numeric[0])
  const isTime = (/** @type {string} */ name) => TIME.test(String(member(rows[0], name)))
  const likely = names.find(isTime) ?? names.find((name) => !numeric.includes(name)) ?? names[0]
  const [plot, legend] = [new Plot(signal, 'Results'), h('div', { class: 'legend' })]
  /** @type {Set<string>} */
  const hidden = new Set()

  function draw() {
    const along = names.find((name) => name === field('x')) ?? likely
    const values = rows.map((row, index) => (along === undefined ? new Numeral(String(index + 1)) : row.get(along)))
    const { axis, places } = axisOf(values)
    const order = rows.map((_, index) => index).filter((at) => Number.isFinite(places[at])).sort((a, b) => places[a] - places[b])
    const drawn = numeric.filter((name) => name !== along).slice(0, COLOURS)
    const lines = drawn.map((name) => {
      const own = hidden.has(name) ? [] : order.filter((at) => Number.isFinite(numberOf(rows[at].get(name))))
      /** @param {number} index */
      function describe(index) {
        const at = own[index]
        return tip(axis === 'time' ? `${clock(places[at])} UTC` : labelOf(values[at]), [verbatim(name, 40), labelOf(rows[at].get(name))])
      }
      return { x: own.map((at) => places[at]), y: own.map((at) => numberOf(rows[at].get(name))), describe }
    })
    const [first = 0, last = 0] = [places[order[0]], places[order[order.length - 1]]]
    const margin = Array.isArray(axis) ? 0.5 : first < last ? 0 : axis === 'time' ? 60_000 : Math.abs(first) / 10 || 1
    plot.show({ lines, axis, extent: [first - margin, last + margin] })
    fill(legend, drawn.map((name, index) => {
      const swatch = h('i')
      swatch.style.background = `var(--line-${index})`
      function click() {
        if (!hidden.delete(name)) hidden.add(name)
        draw()
        legend.querySelectorAll('button')[index].focus()
      }
      return h('button', { class: 'quiet', 'aria-pressed': String(!hidden.has(name)), click }, swatch, verbatim(name, 40))
    }))
  }
  const chosen = names.find((name) => name === field('x')) ?? likely
  const picker = menu('Along the bottom', names.map((it) => [it, visible(it)]), chosen, (x) => (remember({ x }), draw()))
  draw()
  const head = h('header', {}, legend, names.length > 1 && h('label', { class: 'tools faint' }, 'Against', picker))
  return [head, plot.element, h('footer', {}, h('span', { class: 'hint' }, PLOT_HINT))]
}
