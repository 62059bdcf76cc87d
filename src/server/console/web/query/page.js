// The Query page: an editor, and what its statement gives.

import { MAX_REPLY_CHARACTERS, query } from '../lib/api.js'
import { download, fill, h, visible } from '../lib/dom.js'
import { bytes, counted, rounded } from '../lib/format.js'
import { member, stringify } from '../lib/json.js'
import { field, remember } from '../lib/route.js'
import { button, empty, menu, messageOf, notice, segments } from '../lib/widgets.js'
import { statementEditor } from './editor.js'
import { planView } from './plan.js'
import { jsonResults, plotResults, tableResults } from './results.js'

/** @typedef {import('../lib/api.js').Answer} Answer */

const DRAFT = 'settee.statement'
const HISTORY = 'settee.history'
const MAX_REMEMBERED = 20
const MAX_REMEMBERED_CHARACTERS = 10_000
const READ_ONLY = 1000
/** @type {[string, string][]} */
const VIEWS = [['table', 'Table'], ['json', 'JSON'], ['plot', 'Plot'], ['plan', 'Plan']]

/** @param {string} statement Whether it may hold a password, and so must stay out of the address and the history. */
const isPrivate = (statement) => /password|secret/i.test(statement) || statement.length > MAX_REMEMBERED_CHARACTERS

/** @returns {string[]} */
const pastStatements = () => JSON.parse(sessionStorage.getItem(HISTORY) ?? '[]')

/** @param {import('../lib/route.js').Context} context */
export function queryPage(context) {
  const { scope, signal } = context
  let running = new AbortController()
  /** @type {{statement: string, rows?: Answer, plan?: Answer} | undefined} What is on show. */
  let shown
  const view = () => (VIEWS.find(([name]) => name === field('view')) ?? VIEWS[0])[0]
  const [status, messages, output] = [h('span', { role: 'status' }), h('div'), h('div', { class: 'region' })]
  const editor = statementEditor(
    (text) => sessionStorage.setItem(DRAFT, isPrivate(text) ? '' : text),
    (withShift) => submit(withShift ? 'plan' : 'rows'),
  )

  /** @param {'rows' | 'plan'} wanted */
  function submit(wanted) {
    const statement = editor.text
    if (!statement.trim()) return editor.pointAt()
    const next = wanted === 'plan' ? 'plan' : view() === 'plan' ? null : field('view')
    remember({ statement: isPrivate(statement) ? null : statement, view: next }, { asStep: true })
    if (!isPrivate(statement)) {
      sessionStorage.setItem(HISTORY, JSON.stringify([...new Set([statement, ...pastStatements()])].slice(0, MAX_REMEMBERED)))
    }
    drawHistory()
    shown = { statement }
    fetchAndDraw(wanted === 'plan')
  }

  /**
   * Only the Run button and its key can change anything: not a link, a tab or the Back button.
   * @param {boolean} readonly
   */
  async function fetchAndDraw(readonly, explain = 'EXPLAIN') {
    if (!shown) return
    const [own, part] = [shown, view() === 'plan' ? /** @type {const} */ ('plan') : /** @type {const} */ ('rows')]
    running.abort()
    const { signal: stopped } = (running = new AbortController())
    views.press(view())
    if (!own[part]) {
      const prefix = part === 'plan' && !/^\s*EXPLAIN\b/i.test(own.statement) ? `${explain} ` : ''
      setBusy(true)
      try {
        own[part] = await query(prefix + own.statement, { scope, readonly, signal: AbortSignal.any([signal, stopped]) })
        for (const error of own[part].errors) if (error.line === 1 && error.column) error.column -= prefix.length
      } catch (error) {
        if (stopped !== running.signal) return
        const stop = readonly ? 'Stopped.' : 'Stopped. Any changes that it had made so far stay.'
        fill(messages, stopped.aborted ? notice('info', stop) : notice('bad', messageOf(error)))
        fill(output)
        return setBusy(false)
      }
    }
    setBusy(false)
    draw(own[part], stopped)
  }

  /** @param {boolean} isBusy */
  function setBusy(isBusy) {
    output.setAttribute('aria-busy', String(isBusy))
    stop.hidden = !isBusy
    save.hidden = true
    fill(status, isBusy && 'Running…')
  }

  /**
   * @param {Answer} answer
   * @param {AbortSignal} replaced
   */
  function draw(answer, replaced) {
    const { rows, errors } = answer
    fill(messages, problems(answer, editor.pointAt))
    fill(status, summary(answer, view() === 'plan'))
    save.hidden = rows.length === 0 || view() === 'plan'
    if (rows.length === 0) return fill(output, errors.length === 0 && !answer.isCut && empty(answer.metrics.mutationCount ? 'Done' : 'No rows'))
    if (view() === 'plan' && member(rows[0], 'plan')) return fill(output, planView(rows[0], analyze))
    if (view() === 'plot') return fill(output, plotResults(rows, AbortSignal.any([signal, replaced])))
    return fill(output, view() === 'table' ? tableResults(rows) : jsonResults(rows))
  }

  function analyze() {
    if (shown) shown.plan = undefined
    fetchAndDraw(true, 'EXPLAIN ANALYZE')
  }

  /** @param {string} statement */
  function take(statement) {
    editor.text = statement
    editor.pointAt()
    sessionStorage.setItem(DRAFT, statement)
  }

  function drawHistory() {
    const names = pastStatements().map((it) => /** @type {[string, string]} */ ([it, visible(it.replace(/\s+/g, ' ').slice(0, 90))]))
    fill(past, names.length > 0 && menu('History', [['', 'History'], ...names], '', (it) => (it && take(it), drawHistory())))
  }

  function followAddress() {
    const statement = field('statement')
    editor.text = statement || (sessionStorage.getItem(DRAFT) ?? '')
    shown = statement ? { statement } : undefined
    running.abort()
    running = new AbortController()
    setBusy(false)
    fill(messages)
    if (shown) fetchAndDraw(true)
    else fill(output, examples(context, (it, view) => (take(it), remember({ view }), submit('rows'))))
    return true
  }

  const views = segments('View', VIEWS, view(), (name) => {
    // Leaving a statement that is running would stop it, perhaps half way through its changes.
    if (!stop.hidden && (name === 'plan' || view() === 'plan')) return views.press(view())
    remember({ view: name })
    if (stop.hidden) fetchAndDraw(true)
  })
  const stop = button('Stop', () => running.abort(), { class: 'danger', hidden: true })
  const save = button('Download', () => download('results.json', stringify(shown?.rows?.rows ?? [])), { hidden: true })
  const past = h('span', { class: 'history' })
  const actions = [
    button('Run', () => submit('rows'), { class: 'primary', title: 'Ctrl+Enter' }),
    button('Explain', () => submit('plan'), { title: 'Ctrl+Shift+Enter' }),
    stop,
    h('span', { class: 'hint' }, `Ctrl+Enter runs it. A short name is a collection of ${scope}.`),
    past,
  ]
  context.onAddress(followAddress)
  drawHistory()
  followAddress()
  requestAnimationFrame(() => shown || editor.pointAt())
  return [
    h('h1', { class: 'unseen' }, 'Query'),
    h('section', { class: 'card', 'aria-label': 'Statement' }, editor.element, h('footer', {}, actions)),
    h('section', { class: 'card', 'aria-label': 'Results' }, h('header', {}, views, h('div', { class: 'tools faint' }, status, save)), messages, output),
  ]
}

/**
 * @param {Answer} answer
 * @param {(line: number, column?: number) => void} pointAt
 */
function problems({ errors, warnings, isCut, rows }, pointAt) {
  const failures = errors.map(({ code, msg, line, column }) => {
    if (code === READ_ONLY) return notice('info', 'This statement changes the store, so it waits for you to press Run.')
    const place = line !== undefined && button(`Line ${line}, column ${column}`, () => pointAt(line, column))
    return notice('bad', h('span', {}, h('strong', {}, `Error ${code}. `), msg), place)
  })
  const cut = `The console keeps ${bytes(MAX_REPLY_CHARACTERS)} of a result, which is the first ${counted(rows.length, 'row')} of this one. `
  const advice = 'Narrow the statement, or run it with “settee query”.'
  return [...failures, ...warnings.map(({ msg }) => notice('warn', msg)), isCut && notice('warn', cut, advice)]
}

/**
 * @param {Answer} answer
 * @param {boolean} isPlan
 */
function summary({ metrics: { elapsedTime, resultCount, mutationCount }, errors }, isPlan) {
  const parts = [
    !isPlan && resultCount !== undefined && (resultCount > 0 || errors.length === 0) && counted(resultCount, 'row'),
    mutationCount && `${counted(mutationCount, 'document')} changed`,
    elapsedTime?.replace(/^[\d.]+/, (number) => `${rounded(Number(number))} `),
  ]
  return parts.filter(Boolean).join(' · ')
}

/**
 * @param {import('../lib/route.js').Context} context
 * @param {(statement: string, view: string) => unknown} run
 */
function examples({ collection, session, scope }, run) {
  const any = session.collections.findLast((it) => it.scope === scope && it.select)?.name
  /** @type {[unknown, string, string, string?][]} When it applies, its name, its statement and its view. */
  const all = [
    [collection('devices'), 'Devices not seen for longest', 'SELECT d.* FROM devices d\nORDER BY d.lastSeen LIMIT 20'],
    [
      collection('readings'),
      'Readings by hour',
      'SELECT b.bucketStart, SUM(ARRAY_LENGTH(b.readings)) AS readings\nFROM readings b\nGROUP BY b.bucketStart ORDER BY b.bucketStart',
      'plot',
    ],
    [collection('devices'), 'Devices by site', 'SELECT d.site, COUNT(*) AS devices FROM devices d\nGROUP BY d.site ORDER BY d.site', 'plot'],
    [any, `A few items of ${any}`, `SELECT META(c).id, c.* FROM \`${any}\` c LIMIT 20`],
    [true, 'All collections', 'SELECT k.* FROM system:keyspaces k'],
  ]
  const buttons = all.filter(([applies]) => applies).map(([, name, statement, view = '']) => button(name, () => run(statement, view)))
  return empty('Write a SQL++ statement, or try one', h('span', { class: 'tools' }, buttons))
}
