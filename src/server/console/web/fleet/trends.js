// The fleet's hourly averages and its anomalies. Both are plain SQL++, which the Query page can open.

import { select } from '../lib/api.js'
import { fill, h, verbatim, visible } from '../lib/dom.js'
import { DAY, HOUR, ago, clock, counted, figure, iso } from '../lib/format.js'
import { Numeral, member } from '../lib/json.js'
import { field, link, remember } from '../lib/route.js'
import { card, code, empty, memberColumns, menu, region, segments, table } from '../lib/widgets.js'
import { Plot, tip } from '../plot/plot.js'

/** @typedef {import('../lib/json.js').Json} Json */
/** @typedef {import('../lib/route.js').Context} Context */
/** @typedef {import('./page.js').Fleet} Fleet */
/** @typedef {import('./page.js').Field} Field */

/** @type {[string, string][]} */
const SPANS = [['1', '24 h'], ['7', '7 days'], ['30', '30 days']]
const SHOWN_ANOMALIES = 50

/**
 * The field that the address names, or else a likely one. Only a field that the server has spelled goes into a statement.
 * @param {Field[]} fields
 * @param {string[]} favourites
 * @returns {Field | undefined}
 */
export function chosenField(fields, favourites = []) {
  return fields.find((it) => it.path === field('field')) ?? fields.find((it) => favourites.includes(it.name)) ?? fields[0]
}

/**
 * @param {Field} measure
 * @param {number} from The start of an hour.
 * @param {boolean} isRolledUp
 */
function hourlyStatement({ name, path }, from, isRolledUp) {
  if (!isRolledUp) {
    return `SELECT b.bucketStart AS start, AVG(r.${path}) AS average
FROM readings b UNNEST b.readings r
WHERE b.bucketStart >= "${iso(from)}"
GROUP BY b.bucketStart ORDER BY b.bucketStart`
  }
  // A rollup has the whole path as one member's name.
  const sum = name === path && /^\w+$/.test(name) ? `.${name}` : `.\`${name.replace(/[\\`]/g, '$&$&')}\``
  return `SELECT d.day || "T" || LPAD(TO_STRING(h.hour), 2, "0") || ":00:00Z" AS start,
  SUM(h.sum${sum}) / SUM(h.count${sum}) AS average
FROM daily d UNNEST d.hours h
WHERE d.day >= "${iso(from).slice(0, 10)}" AND h.count${sum} > 0
GROUP BY d.day, h.hour ORDER BY d.day, h.hour`
}

/**
 * @param {Context} context
 * @param {Fleet} fleet
 */
export function hourlyAverages({ scope, signal, collection }, { fields, rollups, archived, newest, now }) {
  const days = () => (SPANS.find(([value]) => value === field('days')) ?? SPANS[1])[0]
  const plot = new Plot(signal, 'Hourly averages')
  const source = h('a', {}, 'Open in Query')
  const extent = h('span')
  const content = region(signal, async (signal) => {
    const measure = chosenField(fields, rollups)
    if (!measure) return empty('No numbers to average', 'The newest readings have no field that is a number.')
    const to = Math.floor(Date.parse(newest ?? now) / HOUR) * HOUR
    const from = to - Number(days()) * DAY
    // Rollups also cover the hours whose readings have been dropped or archived.
    const isRolledUp = rollups.includes(measure.name) && Boolean(collection('daily')?.select)
    const held = archived && !isRolledUp ? Math.max(Date.parse(archived.until), from) : from
    const statement = hourlyStatement(measure, held, isRolledUp)
    fill(extent, 'All devices, in UTC', held > from && `. Hours before ${clock(held).slice(0, -3)} are archived`)
    source.href = link('query', { statement, view: 'plot' })
    const points = (await select(statement, scope, signal)).flatMap((row) => {
      const [start, average] = [Date.parse(String(member(row, 'start'))), member(row, 'average')]
      return average instanceof Numeral && start >= from && start <= to ? [[start, Number(average.text)]] : []
    })
    const [x, y] = [0, 1].map((part) => points.map((point) => point[part]))
    /** @type {import('../plot/draw.js').Line} */
    const line = {
      ...{ x, y },
      breaksBefore: (at) => x[at] - x[at - 1] > HOUR,
      describe: (at) => tip(`${clock(x[at]).slice(0, -3)} UTC`, [verbatim(measure.name, 40), figure(y[at])]),
    }
    plot.show({ lines: [line], axis: 'time', extent: [from, to] }, { note: x.length > 0 ? '' : 'No readings in this time' })
    return plot.element
  }, 'grow')
  /** @param {import('../lib/route.js').Fields} changed */
  function change(changed) {
    remember(changed)
    content.load()
  }
  const names = fields.map((it) => /** @type {[string, string]} */ ([it.path, visible(it.name)]))
  const tools = fields.length > 0 && [
    menu('Field', names, chosenField(fields, rollups)?.path ?? '', (path) => change({ field: path })),
    segments('Time', SPANS, days(), (days) => change({ days })),
  ]
  content.load()
  return card('Hourly average', tools, content, h('footer', {}, extent, tools && source))
}

/**
 * @param {Context} context
 * @param {Fleet} fleet
 */
export function anomalies({ scope, signal }, { anomaly, now }) {
  if (anomaly === null) {
    const command = code("settee series --anomaly 'temperature > 100'")
    return card('Anomalies', null, empty('No rule is set', 'Keep a copy of each reading that meets a condition:', command))
  }
  const statement = `SELECT a.* FROM anomalies a ORDER BY a.ts DESC LIMIT ${SHOWN_ANOMALIES}`
  const total = h('span')
  const content = region(signal, async (signal) => {
    const [rows, [all]] = await Promise.all([statement, 'SELECT RAW COUNT(*) FROM anomalies'].map((it) => select(it, scope, signal)))
    if (rows.length === 0) return empty('None so far', 'No reading has met the condition.')
    fill(total, `The newest ${rows.length} of ${counted(Number(all instanceof Numeral && all.text), 'reading')}`)
    const words = new Set(anomaly.match(/(?<=`)[^`]+(?=`)|\w+/g))
    const named = memberColumns(rows).filter(({ name }) => words.has(name) && name !== 'serial' && name !== 'ts')
    /** @param {Json | undefined} row */
    const timeOf = (row) => Date.parse(String(member(row, 'ts')))
    /** @param {Json | undefined} row */
    function device(row) {
      const [serial, time] = [String(member(row, 'serial')), timeOf(row)]
      const around = Number.isNaN(time) ? {} : { from: iso(time - 6 * HOUR), to: iso(time + 6 * HOUR) }
      return h('a', { href: link('device', { device: serial, field: named[0]?.name, ...around }) }, verbatim(serial))
    }
    /** @param {Json | undefined} row */
    function when(row) {
      const time = timeOf(row)
      return !Number.isNaN(time) && h('time', { title: `${clock(time)} UTC` }, ago(time, Date.parse(now)))
    }
    return table([{ title: 'Device', cell: device }, { title: 'When', cell: when }, ...named], rows)
  }, 'grow')
  content.load()
  const footer = h('footer', {}, total, h('a', { href: link('query', { statement }) }, 'Open in Query'))
  return card('Anomalies', h('code', { title: anomaly }, verbatim(anomaly, 40)), content, footer)
}
