// A text box for SQL++. Its own text is clear, and a coloured copy lies under it.

import { fill, h } from '../lib/dom.js'

const KEYWORDS = new Set(`ALL ALTER ANALYZE AND ANY ARRAY AS ASC BEGIN BETWEEN BY CASE COLLECTION COMMIT COPY CREATE DELETE DESC
  DISTINCT DROP ELSE END EVERY EXCEPT EXECUTE EXISTS EXPLAIN EXTERNAL FALSE FIRST FOR FROM FUNCTION GRANT GROUP HAVING IN INDEX INFER
  INNER INSERT INTERSECT INTO IS JOIN KEY KEYS LEFT LET LETTING LIKE LIMIT MATCHED MERGE MISSING NEST NOT NULL OFFSET ON OR ORDER OUTER
  OVER PARTITION PREPARE RAW RECURSIVE RETURNING REVOKE RIGHT ROLLBACK SATISFIES SCOPE SELECT SET THEN TO TRUE UNION UNNEST UNSET UPDATE
  UPSERT USE USING VALUE VALUED VALUES WHEN WHERE WITH WITHIN`.split(/\s+/))
const TOKEN = /(--.*|\/\*[^]*?(?:\*\/|$))|("(?:[^"\\]|\\[^])*"?|'(?:[^'\\]|\\[^])*'?)|`[^`]*`?|(\d[\d.]*(?:e[+-]?\d+)?)|(\.?[\p{L}_$][\p{L}\d_$]*)|[^]/giu
const MAX_COLOURED_CHARACTERS = 20_000

/** @param {string} text */
function coloured(text) {
  if (text.length > MAX_COLOURED_CHARACTERS) return [text]
  return [...text.matchAll(TOKEN)].map(([token, comment, string, number, word]) => {
    const kind = comment ? 'faint' : string ? 'string' : number ? 'number' : word && KEYWORDS.has(word.toUpperCase()) && 'keyword'
    return kind ? h('span', { class: kind }, token) : token
  })
}

/**
 * @param {(text: string) => unknown} onInput
 * @param {(withShift: boolean) => unknown} onSubmit
 */
export function statementEditor(onInput, onSubmit) {
  const copy = h('pre', { 'aria-hidden': 'true' })
  const hints = { 'aria-label': 'Statement', 'aria-keyshortcuts': '/', placeholder: 'SELECT …', spellcheck: 'false', autocapitalize: 'off' }
  const box = h('textarea', { ...hints, keydown })
  box.addEventListener('input', () => {
    paint()
    onInput(box.value)
  })
  // The copy gives the editor its height, and a last empty line has none without this.
  const paint = () => fill(copy, coloured(box.value), '\n')

  /** @param {KeyboardEvent} event */
  function keydown(event) {
    if (event.key !== 'Enter' || !(event.ctrlKey || event.metaKey)) return
    event.preventDefault()
    onSubmit(event.shiftKey)
  }
  return {
    element: h('div', { class: 'editor' }, h('div', {}, copy, box)),
    get text() {
      return box.value
    },
    set text(text) {
      box.value = text
      paint()
    },
    /**
     * Puts the caret at a place, counted from 1.
     * @param {number} line
     * @param {number} column
     */
    pointAt(line = Infinity, column = 1) {
      const lines = box.value.split('\n')
      const before = lines.slice(0, line - 1).reduce((sum, text) => sum + text.length + 1, 0)
      const at = before + [...(lines[line - 1] ?? '')].slice(0, column - 1).join('').length
      box.focus()
      box.setSelectionRange(at, at)
    },
  }
}
